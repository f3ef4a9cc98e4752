"""OpenDSR 2.0, with Vestige as the processor."""
