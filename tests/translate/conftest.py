from tests.support.command import zonewise

__all__ = ["zonewise"]
