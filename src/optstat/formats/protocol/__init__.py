"""Read and write optstat's own report protocol: JSON Lines through which any compiler reports metrics.

docs/protocol.md defines the protocol.
"""
