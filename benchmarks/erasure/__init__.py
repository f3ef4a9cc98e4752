"""Every erasure method on the LFW testbeds: `python -m benchmarks.erasure`."""
