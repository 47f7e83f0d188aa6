"""The sources of a volume that bear on where its pod can run, inline or in a PersistentVolume."""

from msgspec import Struct, field

from scheduler.objects.meta import Fields

# A CSI driver, and its name for one volume.
VolumeHandle = tuple[str, str]

# The drivers that have taken over from plugins once built into Kubernetes.
MIGRATED = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}


class Disk(Struct, frozen=True, gc=False):
    """Two pods on one node cannot both use it, unless both only read."""

    # Its kind, and its name there.
    name: tuple[str, ...]
    read_only: bool = False


class _ById(Fields, frozen=True):
    volume_id: str = field(default="", name="volumeID")


class _GcePersistentDisk(Fields, frozen=True):
    pd_name: str = ""
    read_only: bool = False


class _AzureDisk(Fields, frozen=True):
    disk_uri: str = field(default="", name="diskURI")


class _Iscsi(Fields, frozen=True):
    iqn: str = ""
    read_only: bool = False


class _Rbd(Fields, frozen=True):
    monitors: tuple[str, ...] | None = None
    pool: str = "rbd"
    image: str = ""
    read_only: bool = False


class VolumeSource(Fields, frozen=True):
    aws_elastic_block_store: _ById | None = None
    azure_disk: _AzureDisk | None = None
    cinder: _ById | None = None
    gce_persistent_disk: _GcePersistentDisk | None = None
    iscsi: _Iscsi | None = None
    portworx_volume: _ById | None = None
    rbd: _Rbd | None = None

    @property
    def handle(self) -> VolumeHandle | None:
        if ebs := self.aws_elastic_block_store:
            return MIGRATED["kubernetes.io/aws-ebs"], ebs.volume_id.rpartition("/")[2]
        if self.gce_persistent_disk:
            return MIGRATED["kubernetes.io/gce-pd"], self.gce_persistent_disk.pd_name
        if self.azure_disk:
            return MIGRATED["kubernetes.io/azure-disk"], self.azure_disk.disk_uri
        if self.cinder:
            return MIGRATED["kubernetes.io/cinder"], self.cinder.volume_id
        if self.portworx_volume:
            return MIGRATED["kubernetes.io/portworx-volume"], self.portworx_volume.volume_id
        return None

    @property
    def disks(self) -> tuple[Disk, ...]:
        if self.aws_elastic_block_store:
            return (Disk(("ebs", self.aws_elastic_block_store.volume_id)),)
        if gce := self.gce_persistent_disk:
            return (Disk(("gce", gce.pd_name), gce.read_only),)
        if self.iscsi:
            return (Disk(("iscsi", self.iscsi.iqn), self.iscsi.read_only),)
        if rbd := self.rbd:
            names = (("rbd", monitor, rbd.pool, rbd.image) for monitor in rbd.monitors or ())
            return tuple(Disk(name, rbd.read_only) for name in names)
        return ()
