"""The report protocol, through which any compiler reports its own metrics."""
