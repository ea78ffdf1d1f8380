from .exporting import export_layer as export_layer
from .layers import dehaze_layer as dehaze_layer
from .layers import restore_layer as restore_layer
from .reader import video_layer as video_layer
