"""The control loop: a limit for each pod, learnt from load reports. Start reading at `law.py`."""
