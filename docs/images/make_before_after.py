"""Make before-after.jpg from the haze sample."""

from pathlib import Path

import cv2
import numpy as np

import unmurk
from unmurk.media.stills import read_still
from unmurk.samples import sample_path

hazy = read_still(sample_path("haze")).pixels[:1500]
pair = np.hstack([hazy, unmurk.dehaze(hazy)])
small = cv2.resize(pair, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)
cv2.imwrite(str(Path(__file__).with_name("before-after.jpg")), small[..., ::-1])
