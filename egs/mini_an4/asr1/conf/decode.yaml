beam_size: 2
ctc_weight: 1.0
num_workers: 0
