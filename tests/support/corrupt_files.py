"""Corrupt or alter the files of a workspace."""

import json
import zlib


def truncate_file(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def corrupt_file(file):
    content = file.read_bytes()
    middle = len(content) // 2
    file.write_bytes(
        content[:middle] + bytes(byte ^ 1 for byte in content[middle:][:2]) + content[middle + 2 :]
    )


def find_first_file(shop, pattern):
    return min(shop.workspace.root.glob(pattern))


def write_manifest(path, document):
    """Write `document` with a valid checksum, as another release would."""
    document = {name: value for name, value in document.items() if name != "checksum"}
    checksum = zlib.crc32(json.dumps(document, sort_keys=True).encode())
    path.write_text(json.dumps(document | {"checksum": checksum}))
