"""What a control would let go. `forecasting.py` is the way in."""
