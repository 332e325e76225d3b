"""What the warehouse must hold, worked out from scratch in plain Python after every step.

It shares no code with Lakefall, and knows nothing of ledgers, journals, stages or windows.
"""
