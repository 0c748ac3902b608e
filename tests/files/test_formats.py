import io
import zipfile

import pytest

from abreast.core.errors import InvalidInputError
from abreast.files.formats import open_archive


def test_archive_whose_unpacking_is_unbounded_is_rejected():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("set.csv", "prompt\nHi")
    with pytest.raises(InvalidInputError, match="compression method"):
        open_archive(file)
