"""Keeps a live SQLite catalogue off network file systems.

Its WAL is coordinated through shared memory and file locks, which those do not keep coherent.
"""

from pathlib import Path

from nearkin.errors import Misconfigured
from nearkin.host import file_system

# Not 9p or virtiofs, by which sandboxes and virtual machines reach their own host's disk.
_NETWORK_KINDS = {
    *("nfs", "nfs4", "cifs", "smb3", "afs", "ceph", "lustre", "gpfs", "beegfs"),
    *("fuse.ceph-fuse", "fuse.glusterfs", "fuse.juicefs", "fuse.sshfs"),
    *("fuse.s3fs", "fuse.gcsfuse", "fuse.rclone"),
}


def require_local_disk(catalogue: Path) -> None:
    """The file need not exist yet. Only Linux is asked, and other systems always pass."""
    if (kind := file_system(catalogue.resolve())) in _NETWORK_KINDS:
        raise Misconfigured(
            f"{catalogue} is on a network file system ({kind}), where SQLite can damage it; use a "
            "local disk, or set NEARKIN_DATABASE_URL to Postgres. Backup and restore move a store"
        )
