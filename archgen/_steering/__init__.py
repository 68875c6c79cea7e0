"""Make someone else's build compile for the fleet, by standing in for nvcc.

`targets` decides what each call of nvcc is compiled for. The other modules pass that decision to
nvcc or to CMake, or check what was built. This file imports nothing, because the stand-in starts
anew for every call of nvcc.
"""
