from .errors import UnmurkError as UnmurkError
from .media.reader import VideoReader as VideoReader
from .media.writer import VideoWriter as VideoWriter
