"""DRM-IR, one unfolded network for haze, rain and low light.

Cheng et al., "DRM-IR: Task-Adaptive Deep Unfolding Network for All-In-One Image
Restoration". A degraded picture O is `T * B + D`, where B is the clean one.
"""
