"""The charts of HTML pages. `vega_lite` describes each kind, and the other modules choose the data."""
