# SPDX-License-Identifier: GPL-2.0-only
"""When each interface that we use changed, as edits that give 6.12's headers the other form."""
import re
from dataclasses import dataclass

BLKDEV, BLK_MQ, VERBS = "linux/blkdev.h", "linux/blk-mq.h", "rdma/ib_verbs.h"
TUNNEL, WORKQUEUE = "net/udp_tunnel.h", "linux/workqueue.h"
FIRST, LAST = (6, 1), (99, 0)


@dataclass(frozen=True)
class Change:
    """From the release since, and before the release until, the edits make the probes fail."""
    probes: str
    since: tuple[int, int]
    until: tuple[int, int]
    edits: tuple[tuple[str, str, str], ...]


def replace(header, old, new):
    return header, re.escape(old), new


def hide(header, name):
    return header, rf"\b{name}\b", r"hidden_\g<0>"


def declare(header, text):
    return header, r"#endif[^\n]*\s*\Z", rf"{text}\n\g<0>"


def before(release, probes, *edits):
    return Change(probes, FIRST, release, edits)


def since(release, probes, *edits):
    return Change(probes, release, LAST, edits)


def setters(*names):
    return declare(BLKDEV, "".join(f"void blk_queue_{name}(struct request_queue *, unsigned long);"
                                   for name in names))


HOLDER = "const char *, blk_mode_t, void *, const struct blk_holder_ops *"
# Of what is older than 6.5, only what Debian's 6.1 got as a backport is here: it has the rest.
CHANGES = [
    before((6, 5), "NO_STRUCT_SIZE_T", hide("linux/overflow.h", "struct_size_t")),
    before((6, 7), "NO_UDP_SET_BIT", hide("linux/udp.h", "udp_set_bit"),
           replace("linux/udp.h", "struct udp_sock {", r"\g<0> int gro_enabled;")),
    before((6, 8), "", declare(BLKDEV, f"struct block_device *blkdev_get_by_path({HOLDER});"
                                       "void blkdev_put(struct block_device *, void *);")),
    Change("HAS_BDEV_HANDLE", (6, 7), (6, 9), (declare(
        BLKDEV, "struct bdev_handle { struct block_device *bdev; };"
                f"struct bdev_handle *bdev_open_by_path({HOLDER});"
                "void bdev_release(struct bdev_handle *);"),)),
    before((6, 9), "NO_BDEV_FILE", hide(BLKDEV, "(bdev_file_open_by_path|file_bdev|bdev_fput)")),
    before((6, 9), "NO_BH_WORKQUEUE", hide(WORKQUEUE, "system_bh_wq")),
    before((6, 9), "NO_LIMITS_UPDATE", hide(BLKDEV, "queue_limits_(start|commit)_update")),
    before((6, 9), "NO_ALLOC_DISK_LIMITS", replace(BLK_MQ, "(set, lim, ", "(set, "),
           (BLK_MQ, r"(__blk_mq_alloc_disk\([^,]*,)\s*struct queue_limits \*lim,", r"\1")),
    before((6, 9), "NO_UDP_GRO_ID_CHECK", hide("net/gro.h", "network_offsets")),
    before((6, 10), "", setters("max_hw_sectors", "max_segments", "virt_boundary", "io_opt")),
    before((6, 10), "NO_SHORT_ASSIGN_STR", replace("trace/stages/stage6_event_callback.h",
                                                   "__assign_str(dst)", "__assign_str(dst, src)")),
    before((6, 11), "NO_LIMITS_FEATURES", hide(BLKDEV, r"(features|BLK_FEAT_\w+)"),
           hide(BLKDEV, "blk_queue_write_cache"),
           setters("logical_block_size", "physical_block_size", "io_min", "max_discard_sectors",
                   "max_write_zeroes_sectors", "max_secure_erase_sectors", "alignment_offset"),
           declare(BLKDEV, "void blk_queue_write_cache(struct request_queue *, bool, bool);"
                           "enum { QUEUE_FLAG_NONROT = 6 };")),
    before((6, 11), "NO_NESTED_BH_LOCK", hide("linux/local_lock.h", "local_(un)?lock_nested_bh")),
    before((6, 11), "NO_USER_NAME_MARK", hide(VERBS, "ib_mark_name_assigned_by_user")),
    before((6, 11), "NO_CQ_BUNDLE",
           (VERBS, r"(\(\*create_cq\)[^;]*)struct uverbs_attr_bundle", r"\1struct ib_udata")),
    before((6, 12), "NO_GET_NETDEV", hide(VERBS, "ib_device_get_netdev")),
    before((6, 12), "NO_GSO_CHECKSUM_NONE", declare(
        "linux/netdevice.h", "#include <linux/version.h>\n#undef LINUX_VERSION_PATCHLEVEL\n"
                             "#define LINUX_VERSION_PATCHLEVEL 11")),
    since((6, 13), "", declare(
        "linux/hrtimer.h", "void hrtimer_setup(struct hrtimer *, enum hrtimer_restart (*)("
                           "struct hrtimer *), clockid_t, enum hrtimer_mode);")),
    # The stable 6.12 has this one, the BH guard and WQ_PERCPU ahead of their time.
    before((6, 14), "NO_FROZEN_LIMITS_UPDATE", hide(BLKDEV, "queue_limits_commit_update_frozen")),
    since((6, 14), "NO_SHOULD_MERGE", hide(BLK_MQ, "BLK_MQ_F_SHOULD_MERGE")),
    since((6, 14), "HAS_PORT_STATE_EVENT", declare(
        VERBS, "void ib_dispatch_port_state_event(struct ib_device *, struct net_device *);")),
    before((6, 15), "NO_BH_GUARD", hide("linux/spinlock.h", "spinlock_bh")),
    since((6, 15), "NO_HRTIMER_INIT", hide("linux/hrtimer.h", "hrtimer_init")),
    since((6, 15), "NO_MAP_SG_QUEUE", hide(BLK_MQ, "blk_rq_map_sg"),
          declare(BLK_MQ, "int blk_rq_map_sg(struct request *, struct scatterlist *);")),
    before((6, 17), "NO_WQ_PERCPU", hide(WORKQUEUE, "WQ_PERCPU")),
    since((6, 17), "NO_PLAIN_REG_MR", replace(VERBS, "struct ib_device_ops {",
                                              r"struct ib_dmah;\n\g<0>"),
          (VERBS, r"\(\*reg_user_mr\)[^;]*mr_access_flags,", r"\g<0> struct ib_dmah *dmah,")),
    since((6, 18), "NO_GETGEO_BDEV", replace(BLKDEV, "(*getgeo)(struct block_device",
                                             "(*getgeo)(struct gendisk")),
    since((7, 0), "NO_PLAIN_SHMEM_FLAGS", (
        "linux/shmem_fs.h", r"(?:extern )?struct file \*shmem_file_setup\([^;]*;",
        "typedef struct { long bits[1]; } vma_flags_t;"
        "struct file *shmem_file_setup(const char *, loff_t, vma_flags_t);")),
    since((7, 1), "NO_RESIZE_CQ_OP", replace(VERBS, "(*resize_cq)(struct ib_cq *cq, int",
                                             "(*resize_user_cq)(struct ib_cq *cq, unsigned int")),
    since((7, 2), "NO_UMEM_GET", ("rdma/ib_umem.h", r"\bib_umem_get\b", "ib_umem_get_va")),
    # The stable 7.1.5 has this as well.
    since((7, 2), "NO_TUNNEL_SETUP_SOCKET", replace(
        TUNNEL, "setup_udp_tunnel_sock(struct net *net, struct socket",
        "setup_udp_tunnel_sock(struct net *net, struct sock")),
]


def of_release(release, *backported):
    return [change for change in CHANGES
            if change.since <= release < change.until or change.probes in backported]
