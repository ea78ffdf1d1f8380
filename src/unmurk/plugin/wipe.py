"""The handle that divides a restored layer into before and after."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from qtpy.QtCore import QEvent, QLineF, QObject, QPointF, QRectF, Qt, QTimer, Signal
from qtpy.QtGui import (
    QColor,
    QPainter,
    QPainterPath,
    QPainterPathStroker,
    QPen,
    QPolygonF,
    QRegion,
)
from qtpy.QtWidgets import QWidget

from unmurk.plugin.view import View

_KNOB_RADIUS = 15
_GRIP_WIDTH = 16
_SHADE = QColor(0, 0, 0, 150)


class Wipe(QWidget):
    """Lies over the canvas, masked to its own shape so that the rest still pans."""

    target_changed = Signal()

    def __init__(self, viewer: Any, canvas: QWidget) -> None:
        super().__init__(canvas)
        self._viewer, self._canvas = viewer, canvas
        self.target: View | None = None
        #: The middle of the handle, on the canvas.
        self.knob = QPointF()
        self._line = QLineF()
        self._labels: dict[str, QRectF] = {}
        self.setStyleSheet("background: transparent")
        self.setCursor(Qt.CursorShape.SplitHCursor)
        self.hide()
        self._resized = QTimer(self)
        self._resized.setSingleShot(True)
        self._resized.timeout.connect(self._place)
        canvas.installEventFilter(self)
        viewer.scene.camera.events.connect(self._place)
        viewer.canvas.grid.events.enabled.connect(self._place)

    def follow(self, target: View | None) -> None:
        """Put the wipe on a layer, or take it away."""
        last, self.target = self.target, target
        if last is target:
            return
        if last:
            last.wipe, last.is_wiping = None, False
            last.listeners.remove(self._place)
            last.redraw()
        if target:
            target.wipe = 0.5
            target.listeners.append(self._place)
            target.redraw()
        self._place()
        self.target_changed.emit()

    def eventFilter(self, watched: QObject | None, event: QEvent | None) -> bool:
        if event and event.type() == QEvent.Type.Resize:
            # napari has yet to hear of the new size.
            self._resized.start()
        return False

    def mousePressEvent(self, event: Any) -> None:
        if self.target:
            self.target.is_wiping = True

    def mouseMoveEvent(self, event: Any) -> None:
        if self.target and self.target.is_wiping:
            share = self._in_picture(event.position().x(), event.position().y())[1]
            self.target.wipe = float(np.clip(share, 0, 1))
            self.target.redraw()
            self._place()

    def mouseReleaseEvent(self, event: Any) -> None:
        if self.target:
            self.target.is_wiping = False
            self.target.redraw()

    def paintEvent(self, event: object) -> None:
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        for colour, width in ((QColor(0, 0, 0, 70), 4), (QColor("white"), 2)):
            painter.setPen(QPen(colour, width))
            painter.drawLine(self._line)
        for text, box in self._labels.items():
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(_SHADE)
            painter.drawRoundedRect(box, 4, 4)
            painter.setPen(QColor("white"))
            painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor("white"))
        painter.drawEllipse(self.knob, _KNOB_RADIUS, _KNOB_RADIUS)
        painter.setBrush(_SHADE)
        painter.translate(self.knob)
        painter.rotate(-90 - self._line.angle())
        for way in (-1, 1):
            corners = (3 * way, -5), (10 * way, 0), (3 * way, 5)
            painter.drawPolygon(QPolygonF([QPointF(*each) for each in corners]))
        painter.end()

    def _in_picture(self, x: float, y: float) -> NDArray[np.float64]:
        """Return a point of the canvas as shares of the picture's height and width."""
        assert self.target
        layer = self.target.layer
        pixel = layer.world_to_data(self._viewer.canvas_to_world((y, x)))[-2:]
        return np.asarray((pixel + 0.5) / layer.level_shapes[0][-2:])

    def _place(self, *_: object) -> None:
        target, viewer = self.target, self._viewer
        is_flat = viewer.dims.ndisplay == 2 and not viewer.canvas.grid.enabled
        if not (target and target.wipe is not None and target.shown and is_flat):
            self.hide()
            return
        origin = self._in_picture(0, 0)
        axes = [self._in_picture(1, 0) - origin, self._in_picture(0, 1) - origin]
        to_canvas = np.linalg.pinv(np.column_stack(axes))

        def on_line(share: float) -> QPointF:
            return QPointF(*to_canvas @ (np.array([share, target.wipe]) - origin))

        # Only the part in sight, whose middle gets the knob.
        width, height = self._canvas.width(), self._canvas.height()
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]])
        shares = np.clip(origin[0] + corners @ [axis[0] for axis in axes], 0, 1)
        points = [on_line(each) for each in np.linspace(min(shares), max(shares), 64)]
        sight = QRectF(-1, -1, width + 2, height + 2)
        points = [each for each in points if sight.contains(each)] or points
        line = QLineF(points[0], points[-1])
        if (
            line == self._line
            and self.isVisible()
            and self.size() == self._canvas.size()
        ):
            return
        self._line, self.knob = line, line.center()
        across = to_canvas[:, 1] / np.linalg.norm(to_canvas[:, 1])
        top = line.pointAt(min(0.5, 24 / max(line.length(), 1)))
        self._labels = {
            text: self._label_box(text, top, way * across)
            for text, way in (("Before", -1), ("After", 1))
        }
        self.resize(self._canvas.size())
        self.setMask(self._shape())
        self.show()
        self.update()

    def _label_box(self, text: str, at: QPointF, way: NDArray[np.float64]) -> QRectF:
        metrics = self.fontMetrics()
        box = QRectF(0, 0, metrics.horizontalAdvance(text) + 16, metrics.height() + 8)
        box.moveCenter(at + QPointF(*way * (box.width() / 2 + 10)))
        return box

    def _shape(self) -> QRegion:
        line = QPainterPath(self._line.p1())
        line.lineTo(self._line.p2())
        stroker = QPainterPathStroker()
        stroker.setWidth(_GRIP_WIDTH)
        region = QRegion(stroker.createStroke(line).toFillPolygon().toPolygon())
        reach = QPointF(_KNOB_RADIUS + 1, _KNOB_RADIUS + 1)
        for box in (
            QRectF(self.knob - reach, self.knob + reach),
            *self._labels.values(),
        ):
            region = region.united(box.toAlignedRect())
        return region
