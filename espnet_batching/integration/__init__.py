"""The only code that touches ESPnet's internals.

Importing ``espnet2.tasks``, ``build_batch_sampler`` or ESPnet3's loader builder
runs the registration, which imports these modules. They therefore import those
three inside functions, or for type checking alone.
"""
