batch_type: numel
batch_bins: 400000

# A Transformer-TTS, small enough for one CPU core.
tts: transformer
tts_conf:
    eprenet_conv_layers: 0
    elayers: 2
    eunits: 128
    adim: 64
    aheads: 2
    dprenet_units: 64
    dlayers: 2
    dunits: 128
    positionwise_layer_type: linear
    postnet_layers: 0
    reduction_factor: 4
    transformer_enc_attn_dropout_rate: 0.0
    transformer_dec_attn_dropout_rate: 0.0
    transformer_enc_dec_attn_dropout_rate: 0.0
    use_masking: true
    modules_applied_guided_attn: [encoder-decoder]
    num_heads_applied_guided_attn: 1
    guided_attn_loss_lambda: 10.0

optim: adam
optim_conf: {lr: 0.004, fused: true}
scheduler: warmuplr
scheduler_conf: {warmup_steps: 200}
grad_clip: 1.0
max_epoch: 10
best_model_criterion: [[valid, loss, min]]
keep_nbest_models: 3
log_interval: 100
num_workers: 0
num_att_plot: 0
use_matplotlib: false
use_tensorboard: false
