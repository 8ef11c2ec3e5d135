// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each probe uses an interface as Linux 6.12 has it. Where that gives an error
 * or a warning, probe.sh defines RXE_<name> for rxe_suite_compat.h.
 */
#include <linux/blk-mq.h>
#include <linux/blkdev.h>
#include <linux/cleanup.h>
#include <linux/fs_struct.h>
#include <linux/hrtimer.h>
#include <linux/local_lock.h>
#include <linux/mm.h>
#include <linux/shmem_fs.h>
#include <linux/version.h>
#include <net/gro.h>
#include <net/udp_tunnel.h>
#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>
#include <uapi/rdma/rdma_user_rxe.h>

#define PROBE(name, ...) void probe_##name(void); void probe_##name(void) { __VA_ARGS__; }
#define ANY(type) (*(type *)anything)
#define VERSION (LINUX_VERSION_MAJOR * 100 + LINUX_VERSION_PATCHLEVEL)
#define TAKEN(name, identifier) extern struct probe_##name identifier

extern const struct block_device_operations disk;
extern const struct ib_device_ops verbs;
extern void *anything;
extern int result;
DECLARE_PER_CPU(local_lock_t, probed_lock);

PROBE(NO_BH_GUARD, guard(spinlock_bh)(anything))
PROBE(NO_NESTED_BH_LOCK, local_lock_nested_bh(&probed_lock))
PROBE(NO_SHORT_GUP_REMOTE, result = get_user_pages_remote(anything, 0, 1, 0, anything, NULL))
PROBE(NO_BH_WORKQUEUE, anything = system_bh_wq)
PROBE(NO_WQ_PERCPU, result = WQ_PERCPU)
PROBE(NO_HRTIMER_INIT, anything = hrtimer_init)
PROBE(NO_VM_FLAGS_SET, anything = vm_flags_set)
PROBE(NO_PLAIN_SHMEM_FLAGS, anything = shmem_file_setup("", 0, 0))
PROBE(NO_STRUCT_SIZE_T, result = struct_size_t(struct rxe_queue_buf, data, 1))

/* Kbuild finds this in the kernel's configuration. */
PROBE(HAS_CONCURRENT_SOFTIRQS, static_assert(!__is_defined(RXE_RT_WITHOUT_BH_LOCK)))

PROBE(NO_UDP_SET_BIT, udp_set_bit(GRO_ENABLED, &ANY(struct sock)))
PROBE(NO_TUNNEL_SETUP_SOCKET, setup_udp_tunnel_sock(NULL, &ANY(struct socket), NULL))
/*
 * No header shows this change, and distributions backport its neighbours without it, so
 * this probe tests the version. It is safe to assume wrongly that the change is missing.
 */
PROBE(NO_GSO_CHECKSUM_NONE, static_assert(VERSION >= 612))
/* No header shows this either. The member came in the same pair of fixes. */
PROBE(NO_UDP_GRO_ID_CHECK, result = ANY(struct napi_gro_cb).network_offsets[0])

PROBE(NO_FLUSH, result = ANY(struct rxe_send_wr).wr.flush.rkey)
PROBE(NO_ATOMIC_WRITE, result = IB_WR_ATOMIC_WRITE)
PROBE(NO_GET_NETDEV, anything = ib_device_get_netdev)
PROBE(NO_USER_NAME_MARK, anything = ib_mark_name_assigned_by_user)
PROBE(NO_VIRT_DMA_TO_PTR, anything = ib_virt_dma_to_ptr)
PROBE(NO_UMEM_GET, anything = ib_umem_get)
PROBE(NO_RESIZE_CQ_OP, anything = verbs.resize_cq)
PROBE(NO_CQ_BUNDLE, verbs.create_cq(NULL, NULL, (struct uverbs_attr_bundle *)anything))
PROBE(NO_PLAIN_REG_MR, verbs.reg_user_mr(NULL, 0, 0, 0, 0, NULL))

PROBE(NO_BLK_MODE, result = sizeof(blk_mode_t))
PROBE(NO_OPEN_GENDISK, disk.open(&ANY(struct gendisk), 0))
PROBE(NO_SHORT_RELEASE, disk.release(anything))
PROBE(NO_GETGEO_BDEV, disk.getgeo(&ANY(struct block_device), NULL))
PROBE(NO_HOLDER_OPS, result = sizeof(struct blk_holder_ops))
PROBE(NO_BDEV_FILE, anything = bdev_file_open_by_path)
PROBE(NO_ALLOC_DISK_LIMITS, anything = __blk_mq_alloc_disk(anything, NULL, NULL, NULL))
PROBE(NO_LIMITS_UPDATE, anything = queue_limits_commit_update)
PROBE(NO_LIMITS_FEATURES, ANY(struct queue_limits).features = 0)
PROBE(NO_FROZEN_LIMITS_UPDATE, anything = queue_limits_commit_update_frozen)
PROBE(NO_BDEV_SYNCHRONOUS, anything = bdev_synchronous)
PROBE(NO_MAP_SG_QUEUE, blk_rq_map_sg(NULL, anything, anything))
PROBE(NO_SHOULD_MERGE, result = BLK_MQ_F_SHOULD_MERGE)

#include <trace/stages/stage6_event_callback.h>
PROBE(NO_SHORT_ASSIGN_STR, anything = __stringify(__assign_str(field)))

/* Interfaces that 6.12 lacks: these probes fail where the name is already taken. */
TAKEN(HAS_PORT_STATE_EVENT, ib_dispatch_port_state_event);
TAKEN(HAS_BDEV_HANDLE, bdev_open_by_path);
TAKEN(HAS_KTHREADS_WITHOUT_ROOT, userspace_init_fs);

PROBE(PROBED, result = never_declared)
