iterator_type: stream
batch_bins: 465190

frontend_conf: {n_fft: 512, hop_length: 256, n_mels: 32}
specaug: specaug
specaug_conf:
    apply_time_warp: false
    freq_mask_width_range: [0, 7]
    num_freq_mask: 2
    time_mask_width_range: [0, 8]
    num_time_mask: 2

# An E-Branchformer with CTC, small enough for one CPU core.
encoder: e_branchformer
encoder_conf:
    input_layer: conv2d
    num_blocks: 2
    output_size: 64
    attention_heads: 2
    attention_layer_type: rel_selfattn
    pos_enc_layer_type: rel_pos
    cgmlp_linear_units: 192
    cgmlp_conv_kernel: 11
    merge_conv_kernel: 3
    use_ffn: false
    dropout_rate: 0.1
    positional_dropout_rate: 0.1
model_conf: {ctc_weight: 1.0}

optim: adamw
optim_conf: {lr: 0.006, weight_decay: 0.1, fused: true}
scheduler: warmuplr
scheduler_conf: {warmup_steps: 300}
max_epoch: 40
best_model_criterion: [[valid, loss, min]]
keep_nbest_models: 10
log_interval: 100
num_workers: 0
num_att_plot: 0
use_matplotlib: false
use_tensorboard: false
