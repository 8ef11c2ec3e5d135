/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Gives other kernels the interfaces of Linux 6.12, for which the drivers are written.
 *
 * No driver includes this header, and a kernel tree does not get it. An external build
 * compiles probes.c, which yields an RXE_NO_ or RXE_HAS_ macro for each difference from
 * 6.12. If there is any, the build includes this header before every source file.
 *
 * Where a callback's signature differs, a function-like macro with the name of our
 * function rewrites its definition. The ops table is not affected, because the name is
 * not followed by parentheses there.
 */
#ifndef RXE_SUITE_COMPAT_H
#define RXE_SUITE_COMPAT_H

/* The drivers define the same, but only after the headers below have been read. */
#ifndef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt
#endif

/* This renames a member of struct ib_device_ops, so it must precede ib_verbs.h. */
#ifdef RXE_NO_RESIZE_CQ_OP
#define resize_user_cq resize_cq
#endif

/* Core kernel */

#include <linux/cleanup.h>

#ifdef RXE_NO_HRTIMER_INIT
#include <linux/hrtimer.h>

/* hrtimer_setup() insists on a callback. The caller replaces this one at once. */
static inline enum hrtimer_restart rxe_compat_no_callback(struct hrtimer *timer)
{
	return HRTIMER_NORESTART;
}

#define hrtimer_init(timer, clock, mode) hrtimer_setup(timer, rxe_compat_no_callback, clock, mode)
#endif

#ifdef RXE_NO_WQ_PERCPU
#include <linux/workqueue.h>

#define WQ_PERCPU 0
#endif

#ifdef RXE_NO_BH_GUARD
#include <linux/spinlock.h>

DEFINE_LOCK_GUARD_1(spinlock_bh, spinlock_t, spin_lock_bh(_T->lock), spin_unlock_bh(_T->lock))
#endif

#ifdef RXE_NO_NESTED_BH_LOCK
#define local_lock_nested_bh local_lock
#define local_unlock_nested_bh local_unlock
#endif

#ifdef RXE_NO_SHORT_GUP_REMOTE
#include <linux/mm.h>

#define get_user_pages_remote(mm, start, count, flags, pages, locked) \
	get_user_pages_remote(mm, start, count, flags, pages, NULL, locked)
#endif

#ifdef RXE_NO_BH_WORKQUEUE
#define system_bh_wq rxe_wq
#endif

#ifdef RXE_NO_VM_FLAGS_SET
#include <linux/mm.h>

static inline void vm_flags_set(struct vm_area_struct *vma, vm_flags_t flags)
{
	vma->vm_flags |= flags;
}
#endif

#ifdef RXE_NO_STRUCT_SIZE_T
#define struct_size_t(type, member, count) struct_size((type *)NULL, member, count)
#endif

/*
 * The active memory cgroup of a softirq is a per-CPU variable. Softirqs that preempt each
 * other could leave a freed cgroup in it, so on such a kernel they do not set it.
 */
#ifdef RXE_HAS_CONCURRENT_SOFTIRQS
#include <linux/sched/mm.h>

#define set_active_memcg(memcg) (in_task() ? set_active_memcg(memcg) : NULL)
#endif

/* Network */

#ifdef RXE_NO_UDP_SET_BIT
#define RXE_UDP_GRO_ENABLED gro_enabled
#define udp_set_bit(flag, sk) (udp_sk(sk)->RXE_UDP_##flag = 1)
#endif

#ifdef RXE_NO_TUNNEL_SETUP_SOCKET
#include <net/udp_tunnel.h>

#define setup_udp_tunnel_sock(net, socket, cfg) setup_udp_tunnel_sock(net, (socket)->sk, cfg)
#endif

/* These kernels warn about a GSO skb with CHECKSUM_NONE, so segment it before IP sees it. */
#ifdef RXE_NO_GSO_CHECKSUM_NONE
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/udp.h>

static inline int rxe_compat_has_peer(struct net_device *ndev, struct netdev_nested_priv *priv)
{
	return !!ndev->netdev_ops->ndo_get_peer_dev;
}

/* A NIC can still compute the checksums of the segments. What is behind a veth may not. */
static inline netdev_features_t rxe_compat_segment_features(struct net_device *ndev)
{
	if (rxe_compat_has_peer(ndev, NULL) ||
	    netdev_walk_all_lower_dev_rcu(ndev, rxe_compat_has_peer, NULL))
		return 0;
	return NETIF_F_SG | NETIF_F_HW_CSUM;
}

/* Returns the first failure, as ip_finish_output_gso() does. */
static inline int rxe_compat_local_out(int (*out)(struct net *, struct sock *, struct sk_buff *),
				       struct net *net, struct sock *sk, struct sk_buff *batch)
{
	struct sk_buff *segments, *skb, *next;
	int result = 0;

	if (!skb_is_gso(batch) || batch->ip_summed != CHECKSUM_NONE)
		return out(net, sk, batch);

	batch->ip_summed = CHECKSUM_PARTIAL;
	segments = skb_gso_segment(batch, rxe_compat_segment_features(skb_dst(batch)->dev));
	if (IS_ERR_OR_NULL(segments)) {
		kfree_skb(batch);
		return -ENOBUFS;
	}
	consume_skb(batch);

	skb_list_walk_safe(segments, skb, next) {
		int err;

		skb_mark_not_on_list(skb);
		/* Segmentation has used the control block. */
		memset(skb->cb, 0, sizeof(skb->cb));
		err = out(net, sk, skb);
		if (!result)
			result = err;
	}
	return result;
}

#define ip_local_out(...) rxe_compat_local_out(ip_local_out, __VA_ARGS__)
#define ip6_local_out(...) rxe_compat_local_out(ip6_local_out, __VA_ARGS__)
#endif

/*
 * Here UDP's GRO merges packets without comparing their IPv4 IDs. The ICRC covers the ID,
 * so turn GRO off on the sockets that are bound to an IPv4 address.
 */
#ifdef RXE_NO_UDP_GRO_ID_CHECK
#include <net/gro.h>
#include <net/udp_tunnel.h>

static inline struct sk_buff *rxe_compat_refuse_gro(struct sock *sk, struct list_head *head,
						    struct sk_buff *skb)
{
	NAPI_GRO_CB(skb)->flush = 1;
	return NULL;
}

static inline void rxe_compat_setup_tunnel(struct net *net, struct socket *sock,
					   struct udp_tunnel_sock_cfg *cfg)
{
	if (sock->sk->sk_family == AF_INET && sock->sk->sk_rcv_saddr)
		cfg->gro_receive = rxe_compat_refuse_gro;
	setup_udp_tunnel_sock(net, sock, cfg);
}

#define setup_udp_tunnel_sock rxe_compat_setup_tunnel
#endif

/* RDMA core */

/*
 * irq_poll corrupts its list if its softirq can be preempted by another. Poll from a
 * workqueue instead: RTRS on any device, and every kernel consumer on rdma_rxe.
 */
#ifdef RXE_HAS_CONCURRENT_SOFTIRQS
#include <rdma/ib_verbs.h>

static inline enum ib_poll_context rxe_compat_poll_context(enum ib_poll_context wanted)
{
	return wanted == IB_POLL_SOFTIRQ ? IB_POLL_WORKQUEUE : wanted;
}

#define ib_alloc_cq(device, private, size, vector, context) \
	ib_alloc_cq(device, private, size, vector, rxe_compat_poll_context(context))

/* Only ib_alloc_cq() sets cq->wc, and it reads cq->poll_ctx after the CQ is created. */
#define rxe_create_cq(...)								\
	rxe_create_polled_cq(__VA_ARGS__);						\
	static int rxe_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,	\
				 struct uverbs_attr_bundle *attrs)			\
	{										\
		if (cq->wc)								\
			cq->poll_ctx = rxe_compat_poll_context(cq->poll_ctx);		\
		return rxe_create_polled_cq(cq, attr, attrs);				\
	}										\
	static int rxe_create_polled_cq(__VA_ARGS__)
#endif

/*
 * This RDMA core reports the link state of most netdevs itself. Its function drops an
 * event that has already been sent, so use it in place of verbs/link_event.h.
 */
#ifdef RXE_HAS_PORT_STATE_EVENT
#define RXE_VERBS_LINK_EVENT_H
#define rxe_dispatch_link_event ib_dispatch_port_state_event
#endif

#ifdef RXE_NO_ATOMIC_WRITE
#include <rdma/ib_pack.h>
#include <rdma/ib_verbs.h>

#define IB_OPCODE_RC_ATOMIC_WRITE	0x1d
#define IB_WR_ATOMIC_WRITE		15
#define IB_WC_ATOMIC_WRITE		9
#define IB_DEVICE_ATOMIC_WRITE		BIT_ULL(40)
#endif

#ifdef RXE_NO_FLUSH
#include <rdma/ib_pack.h>
#include <rdma/ib_verbs.h>

#define IB_OPCODE_RC_FLUSH		0x1c
#define IB_WR_FLUSH			14
#define IB_WC_FLUSH			8
#define IB_FLUSH_GLOBAL			BIT(0)
#define IB_FLUSH_PERSISTENT		BIT(1)
#define IB_FLUSH_RANGE			0
#define IB_FLUSH_MR			1
#define IB_ACCESS_FLUSH_GLOBAL		((int)BIT(8))
#define IB_ACCESS_FLUSH_PERSISTENT	((int)BIT(9))
/* This core refuses to register a region with the right to flush. */
#define IB_DEVICE_FLUSH_GLOBAL		0
#define IB_DEVICE_FLUSH_PERSISTENT	0

#include "flush_wr.h"
#endif

#ifdef RXE_NO_GET_NETDEV
#include <rdma/ib_verbs.h>

static inline struct net_device *ib_device_get_netdev(struct ib_device *ibdev, u32 port)
{
	struct ib_port_data *data = &ibdev->port_data[port];
	struct net_device *ndev;

	guard(spinlock_irqsave)(&data->netdev_lock);
	ndev = rcu_dereference_protected(data->netdev, true);
	dev_hold(ndev);
	return ndev;
}
#endif

#ifdef RXE_NO_USER_NAME_MARK
struct ib_device;

static inline void ib_mark_name_assigned_by_user(struct ib_device *ibdev) {}
#endif

#ifdef RXE_NO_VIRT_DMA_TO_PTR
#define ib_virt_dma_to_ptr(address) ((void *)(uintptr_t)(address))
#endif

#ifdef RXE_NO_UMEM_GET
#define ib_umem_get ib_umem_get_va
#endif

#ifdef RXE_NO_RESIZE_CQ_OP
#define rxe_resize_cq(cq, int_cqe, udata) rxe_resize_cq(cq, unsigned int_cqe, udata)
#endif

#ifdef RXE_NO_CQ_BUNDLE
#define rxe_create_cq(...)								\
	rxe_create_cq_bundle(__VA_ARGS__);						\
	static int rxe_create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,	\
				 struct ib_udata *udata)				\
	{										\
		return rxe_create_cq_bundle(cq, attr, !udata ? NULL :			\
			container_of(udata, struct uverbs_attr_bundle, driver_udata));	\
	}										\
	static int rxe_create_cq_bundle(__VA_ARGS__)
#endif

#ifdef RXE_NO_PLAIN_REG_MR
/* The DMA handle is always NULL, because rdma_rxe cannot allocate one. */
#define rxe_reg_user_mr(pd, start, length, iova, access, udata) \
	rxe_reg_user_mr(pd, start, length, iova, access, struct ib_dmah *no_handle, udata)
#endif

/* Block layer. Kbuild defines RXE_SUITE_BLOCK only for RNBD, the only driver that needs it. */
#ifdef RXE_SUITE_BLOCK

#include <linux/blk_types.h>

/* The statuses of reservations, and the two operations that read them, came with this macro. */
#ifndef BLK_STS_RESV_CONFLICT
#include <uapi/linux/pr.h>

#define PR_STS_RESERVATION_CONFLICT	0x18
#define PR_STS_PATH_FAILED		0x10000

struct pr_keys {
	u32 generation;
	u32 num_keys;
	u64 keys[];
};

struct pr_held_reservation {
	u64 key;
	u32 generation;
	enum pr_type type;
};

/* Append the two operations to struct pr_ops, after its last member. Nothing calls them. */
#define pr_clear pr_clear)(struct block_device *bdev, u64 key);				\
	int (*pr_read_keys)(struct block_device *bdev, struct pr_keys *keys);		\
	int (*pr_read_reservation)(struct block_device *bdev, struct pr_held_reservation *held); \
	int (*rxe_compat_unused
#include <linux/pr.h>
#undef pr_clear
#endif

#ifdef RXE_NO_PLAIN_SHMEM_FLAGS
#include <linux/shmem_fs.h>

#define shmem_file_setup(name, size, flags) shmem_file_setup(name, size, (vma_flags_t){{ flags }})
#endif

#ifdef RXE_NO_BLK_MODE
#define blk_mode_t	fmode_t
#define BLK_OPEN_READ	FMODE_READ
#define BLK_OPEN_WRITE	FMODE_WRITE
#endif

#ifdef RXE_NO_SHORT_RELEASE
#define rnbd_clt_disk_release(disk) rnbd_clt_disk_release(disk, blk_mode_t unused)
#endif

#ifdef RXE_NO_OPEN_GENDISK
#define rnbd_clt_disk_open(...)							\
	rnbd_clt_open_gendisk(__VA_ARGS__);					\
	static int rnbd_clt_disk_open(struct block_device *bdev, blk_mode_t mode)	\
	{									\
		return rnbd_clt_open_gendisk(bdev->bd_disk, mode);		\
	}									\
	static int rnbd_clt_open_gendisk(__VA_ARGS__)
#endif

#ifdef RXE_NO_GETGEO_BDEV
#define rnbd_clt_disk_getgeo(...)							\
	rnbd_clt_bdev_getgeo(__VA_ARGS__);						\
	static int rnbd_clt_disk_getgeo(struct gendisk *disk, struct hd_geometry *geo)	\
	{										\
		return rnbd_clt_bdev_getgeo(disk->part0, geo);				\
	}										\
	static int rnbd_clt_bdev_getgeo(__VA_ARGS__)
#endif

#if defined(RXE_NO_BDEV_FILE) && defined(RXE_HAS_BDEV_HANDLE)
#include <linux/blkdev.h>

/* The driver never dereferences the file, so a bdev_handle can take its place. */
#define bdev_file_open_by_path(...) ((struct file *)bdev_open_by_path(__VA_ARGS__))
#define file_bdev(file) (((struct bdev_handle *)(file))->bdev)
#define bdev_fput(file) bdev_release((struct bdev_handle *)(file))
#elif defined(RXE_NO_BDEV_FILE)
#include <linux/blkdev.h>
#include <linux/slab.h>

/* The driver never dereferences the file, so this can take its place. */
struct rxe_compat_bdev {
	struct block_device *bdev;
	blk_mode_t mode;
	void *holder;
};

static inline struct file *bdev_file_open_by_path(const char *path, blk_mode_t mode, void *holder,
						  const void *no_holder_ops)
{
	struct rxe_compat_bdev *opened __free(kfree) = kmalloc(sizeof(*opened), GFP_KERNEL);

	if (!opened)
		return ERR_PTR(-ENOMEM);
#ifdef FMODE_EXCL
	if (holder)
		mode |= FMODE_EXCL;
#endif
	opened->mode = mode;
	opened->holder = holder;
#ifdef RXE_NO_HOLDER_OPS
	opened->bdev = blkdev_get_by_path(path, mode, holder);
#else
	opened->bdev = blkdev_get_by_path(path, mode, holder, NULL);
#endif
	if (IS_ERR(opened->bdev))
		return ERR_CAST(opened->bdev);
	return (struct file *)no_free_ptr(opened);
}

static inline struct block_device *file_bdev(struct file *file)
{
	return ((struct rxe_compat_bdev *)file)->bdev;
}

static inline void bdev_fput(struct file *file)
{
	struct rxe_compat_bdev *opened = (struct rxe_compat_bdev *)file;

#ifdef FMODE_EXCL
	blkdev_put(opened->bdev, opened->mode);
#else
	blkdev_put(opened->bdev, opened->holder);
#endif
	kfree(opened);
}
#endif

#ifdef RXE_HAS_KTHREADS_WITHOUT_ROOT
#include <linux/blkdev.h>
#include <linux/fs_struct.h>
#include <linux/namei.h>

/* The server resolves paths from a workqueue, whose threads have no root directory here. */
#define rxe_compat_in_init_fs(call) ({ CLASS(__override_init_fs, __borrowed)(); call; })
#define kern_path(...) rxe_compat_in_init_fs(kern_path(__VA_ARGS__))
#define filp_open(...) rxe_compat_in_init_fs(filp_open(__VA_ARGS__))
#define bdev_file_open_by_path(...) rxe_compat_in_init_fs(bdev_file_open_by_path(__VA_ARGS__))
#endif

#ifdef RXE_NO_LIMITS_FEATURES
#include <linux/blk-mq.h>

#define BLK_FEAT_WRITE_CACHE	BIT(0)
#define BLK_FEAT_FUA		BIT(1)

/* The limits that RNBD uses, as plain values. */
struct rxe_compat_limits {
	unsigned int features;
	unsigned int logical_block_size;
	unsigned int physical_block_size;
	unsigned int io_min;
	unsigned int io_opt;
	unsigned int alignment_offset;
	unsigned int max_hw_sectors;
	unsigned short max_segments;
	unsigned long virt_boundary_mask;
	unsigned int max_write_zeroes_sectors;
	unsigned int max_hw_discard_sectors;
	unsigned int max_discard_sectors;
	unsigned int max_secure_erase_sectors;
	unsigned int discard_granularity;
	unsigned int discard_alignment;
};

#ifdef RXE_NO_LIMITS_UPDATE
static inline int rxe_compat_set_sizes(struct request_queue *q, const struct rxe_compat_limits *lim)
{
	blk_queue_logical_block_size(q, lim->logical_block_size);
	blk_queue_physical_block_size(q, lim->physical_block_size);
	blk_queue_io_min(q, lim->io_min);
	blk_queue_io_opt(q, lim->io_opt);
	blk_queue_alignment_offset(q, lim->alignment_offset);
	blk_queue_max_hw_sectors(q, lim->max_hw_sectors);
	blk_queue_max_segments(q, lim->max_segments);
	blk_queue_virt_boundary(q, lim->virt_boundary_mask);
	blk_queue_max_write_zeroes_sectors(q, lim->max_write_zeroes_sectors);
	blk_queue_max_discard_sectors(q, lim->max_hw_discard_sectors);
	blk_queue_max_secure_erase_sectors(q, lim->max_secure_erase_sectors);
	q->limits.discard_granularity = max(lim->discard_granularity, lim->physical_block_size);
	q->limits.discard_alignment = lim->discard_alignment;
	return 0;
}
#else
static inline int rxe_compat_set_sizes(struct request_queue *q, const struct rxe_compat_limits *lim)
{
	struct queue_limits to = queue_limits_start_update(q);

	to.logical_block_size = lim->logical_block_size;
	to.physical_block_size = lim->physical_block_size;
	to.io_min = lim->io_min;
	to.io_opt = lim->io_opt;
	to.alignment_offset = lim->alignment_offset;
	to.max_hw_sectors = lim->max_hw_sectors;
	to.max_segments = lim->max_segments;
	/* A virt_boundary_mask requires this, and the queue's default is smaller. */
	to.max_segment_size = UINT_MAX;
	to.virt_boundary_mask = lim->virt_boundary_mask;
	to.max_write_zeroes_sectors = lim->max_write_zeroes_sectors;
	to.max_hw_discard_sectors = lim->max_hw_discard_sectors;
	to.max_secure_erase_sectors = lim->max_secure_erase_sectors;
	to.discard_granularity = lim->discard_granularity;
	to.discard_alignment = lim->discard_alignment;
	return queue_limits_commit_update(q, &to);
}
#endif

static inline int rxe_compat_set_limits(struct request_queue *q,
					const struct rxe_compat_limits *lim)
{
	blk_queue_write_cache(q, lim->features & BLK_FEAT_WRITE_CACHE,
			      lim->features & BLK_FEAT_FUA);
	return rxe_compat_set_sizes(q, lim);
}

static inline struct gendisk *rxe_compat_alloc_disk(struct blk_mq_tag_set *set,
						    const struct rxe_compat_limits *lim, void *data)
{
	struct gendisk *disk;
	int err;

#ifdef RXE_NO_ALLOC_DISK_LIMITS
	disk = blk_mq_alloc_disk(set, data);
#else
	disk = blk_mq_alloc_disk(set, NULL, data);
#endif
	if (IS_ERR(disk))
		return disk;
	err = rxe_compat_set_limits(disk->queue, lim);
	if (err) {
		put_disk(disk);
		return ERR_PTR(err);
	}
	/* In 6.12, a disk is non-rotational by default. */
	blk_queue_flag_set(QUEUE_FLAG_NONROT, disk->queue);
	return disk;
}

#undef blk_mq_alloc_disk
#define blk_mq_alloc_disk rxe_compat_alloc_disk
#define queue_limits rxe_compat_limits
#define queue_limits_start_update(q) ((void)(q), (struct queue_limits){})
#define queue_limits_commit_update rxe_compat_set_limits
#endif

#ifdef RXE_NO_FROZEN_LIMITS_UPDATE
#include <linux/blk-mq.h>

static inline int queue_limits_commit_update_frozen(struct request_queue *q,
						    struct queue_limits *lim)
{
	int err;

	blk_mq_freeze_queue(q);
	err = queue_limits_commit_update(q, lim);
	blk_mq_unfreeze_queue(q);
	return err;
}
#endif

#ifdef RXE_NO_BDEV_SYNCHRONOUS
#define bdev_synchronous(bdev) (!!(bdev)->bd_disk->fops->rw_page)
#endif

#ifdef RXE_NO_MAP_SG_QUEUE
#include <linux/blk-mq.h>

#define blk_rq_map_sg(q, rq, sg) ((void)(q), blk_rq_map_sg(rq, sg))
#endif

#ifdef RXE_NO_SHOULD_MERGE
#define BLK_MQ_F_SHOULD_MERGE 0
#endif

#endif /* RXE_SUITE_BLOCK */
#endif /* RXE_SUITE_COMPAT_H */
