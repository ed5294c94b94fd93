batch_type: budget
batch_bins: 500000

frontend_conf: {n_fft: 512, hop_length: 256, n_mels: 20}
encoder: transformer
encoder_conf:
    {input_layer: conv2d, num_blocks: 1, output_size: 32, attention_heads: 2, linear_units: 64}
model_conf: {ctc_weight: 1.0}

optim: adam
optim_conf: {lr: 0.01}
max_epoch: 8
best_model_criterion: [[valid, loss, min]]
keep_nbest_models: 1
num_workers: 0
num_att_plot: 0
use_matplotlib: false
use_tensorboard: false
