batch_type: budget
batch_bins: 800000

tts: tacotron2
tts_conf:
    embed_dim: 32
    econv_layers: 1
    econv_chans: 32
    eunits: 32
    adim: 16
    aconv_chans: 4
    prenet_units: 32
    dlayers: 1
    dunits: 64
    postnet_layers: 0
    reduction_factor: 8

optim: adam
optim_conf: {lr: 0.005}
max_epoch: 3
best_model_criterion: [[valid, loss, min]]
keep_nbest_models: 1
num_workers: 0
num_att_plot: 0
use_matplotlib: false
use_tensorboard: false
