from .errors import UnmurkError as UnmurkError
