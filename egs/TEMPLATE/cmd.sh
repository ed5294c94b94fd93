# shellcheck shell=bash
# The programs that start jobs. On a cluster, name one that takes the same arguments,
# such as "slurm.pl --config conf/slurm.conf" from an ESPnet checkout.
export train_cmd=run_local.sh  # data preparation and statistics
export cuda_cmd=run_local.sh   # training
export decode_cmd=run_local.sh # decoding and scoring
