from tests.checking.fake_detector import fake_detector  # noqa: F401
