"""The Jobs, pods and PodGroups that an operator would make of its object."""
