"""Make napari.png. On a server: xvfb-run -a -s "-screen 0 1600x1000x24" python ..."""

from pathlib import Path

import napari
from qtpy.QtTest import QTest

viewer = napari.Viewer()
viewer.window.resize(1440, 680)
viewer.open_sample("napari-unmurk", "haze")
_, widget = viewer.window.add_plugin_dock_widget("napari-unmurk", "Dehaze")
widget.compare.value = True
widget.screen.settle()
QTest.qWait(1000)
viewer.reset_view(margin=0.02)
viewer.status = "Ready"
QTest.qWait(1000)
viewer.screenshot(Path(__file__).with_name("napari.png"), canvas_only=False)
viewer.close()
