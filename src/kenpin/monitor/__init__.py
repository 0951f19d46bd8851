"""What only a series of runs can tell: history, what changed in it, and alerts."""

from kenpin.monitor.run import OFF, MonitorSettings, monitored

__all__ = ["OFF", "MonitorSettings", "monitored"]
