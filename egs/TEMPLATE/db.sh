# shellcheck shell=bash
# Where the corpora are. Edit a default, or set the variable in the environment.
# A relative path starts at the recipe's folder.

# The folder that holds AN4's etc/ and wav/.
export AN4=${AN4:-downloads/an4}

# ESPnet's archive of seven AN4 recordings. Empty: take it from ESPnet's wheel.
export MINI_AN4=${MINI_AN4:-}
