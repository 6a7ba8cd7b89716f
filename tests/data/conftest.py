import pytest

from geoaft.data.kinds import Dataset
from geoaft.data.source import OwnData, load


@pytest.fixture
def read(tmp_path):
    """Read a user's file or folder, having written it if its content is given."""

    def read(path, content=None, kind=Dataset, **columns):
        if content is not None:
            (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return load(OwnData.parse({"path": path, **columns}), tmp_path, kind)

    return read
