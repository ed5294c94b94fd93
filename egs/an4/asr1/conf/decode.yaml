beam_size: 3
ctc_weight: 1.0
num_workers: 0
