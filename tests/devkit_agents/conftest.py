from tests.submit.roots import dawn, root

__all__ = ["dawn", "root"]
