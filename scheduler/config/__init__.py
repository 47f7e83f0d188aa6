"""From a KubeSchedulerConfiguration to profiles. `load` is the way in."""
