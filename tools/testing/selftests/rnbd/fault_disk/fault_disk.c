// SPDX-License-Identifier: GPL-2.0-only
/*
 * /dev/fault0 to /dev/fault2: RAM disks that are late, stuck or failing on request.
 * Like a real disk, they touch a bio's data only when its turn has come. They count
 * the wrong blocks that they are given, which a later write could hide.
 */
#include <linux/blkdev.h>
#include <linux/debugfs.h>
#include <linux/highmem.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/vmalloc.h>

#include "stamp.h"

#define FAULT_DISKS	3

struct fault_disk {
	struct gendisk *disk;
	/* Protects @store and @wrong. */
	struct mutex lock;
	char *store;
	u32 wrong;
	atomic_t bios;
	atomic_t queued;
	/* One bio in @late_one_in takes from half of @delay_ms to all of it. */
	u32 late_one_in;
	u32 delay_ms;
	/* Half of the writes that fail are made all the same. */
	u32 fail_one_in;
	bool stuck;
};

struct fault_io {
	struct delayed_work work;
	struct bio *bio;
	unsigned int number;
};

static struct fault_disk disks[FAULT_DISKS];
static struct workqueue_struct *fault_wq;
static struct dentry *fault_dir;

static void fault_write(struct fault_disk *fd, struct stamp *data, u32 block, struct bio_vec *vec)
{
	u64 old = data->generation;

	memcpy_from_bvec((char *)data, vec);
	if (stamp_belongs(data, fd - disks, block) && data->generation >= old)
		return;
	if (fd->wrong++ < 8)
		pr_info("%s: block %u, generation %llu, got disk %u, block %u, generation %llu\n",
			fd->disk->disk_name, block, old, data->disk, data->block, data->generation);
}

static void fault_transfer(struct fault_disk *fd, struct bio *bio)
{
	struct bvec_iter iter;
	struct bio_vec vec;

	guard(mutex)(&fd->lock);
	bio_for_each_segment(vec, bio, iter) {
		size_t offset = iter.bi_sector << SECTOR_SHIFT;

		if (bio_data_dir(bio) == READ)
			memcpy_to_bvec(&vec, fd->store + offset);
		else if (!WARN_ON_ONCE(vec.bv_len != STAMP_BLOCK_SIZE))
			fault_write(fd, (void *)fd->store + offset, offset / vec.bv_len, &vec);
	}
}

static void fault_work(struct work_struct *work)
{
	struct fault_io *io = container_of(work, struct fault_io, work.work);
	struct fault_disk *fd = io->bio->bi_bdev->bd_disk->private_data;
	u32 fail_one_in = READ_ONCE(fd->fail_one_in);

	if (READ_ONCE(fd->stuck)) {
		queue_delayed_work(fault_wq, &io->work, HZ / 4);
		return;
	}
	if (fail_one_in && io->number % fail_one_in == 0)
		io->bio->bi_status = BLK_STS_IOERR;
	if (!io->bio->bi_status || io->number / fail_one_in % 2)
		fault_transfer(fd, io->bio);
	bio_endio(io->bio);
	kfree(io);
	atomic_dec(&fd->queued);
}

static void fault_submit(struct bio *bio)
{
	struct fault_io *io = kmalloc(sizeof(*io), GFP_NOIO | __GFP_NOFAIL);
	struct fault_disk *fd = bio->bi_bdev->bd_disk->private_data;
	u32 late_one_in = READ_ONCE(fd->late_one_in), delay_ms = READ_ONCE(fd->delay_ms);

	io->bio = bio;
	io->number = atomic_inc_return(&fd->bios);
	if (!late_one_in || io->number % late_one_in)
		delay_ms = 0;
	atomic_inc(&fd->queued);
	INIT_DELAYED_WORK(&io->work, fault_work);
	queue_delayed_work(fault_wq, &io->work,
			   msecs_to_jiffies(delay_ms - get_random_u32() % (delay_ms / 2 + 1)));
}

static const struct block_device_operations fault_ops = {
	.owner = THIS_MODULE,
	.submit_bio = fault_submit,
};

static int fault_set_blocks(void *data, u64 blocks)
{
	struct fault_disk *fd = data;

	if (blocks > STAMP_MAX_BLOCKS)
		return -EINVAL;
	set_capacity(fd->disk, blocks * STAMP_BLOCK_SIZE >> SECTOR_SHIFT);
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(fault_blocks_fops, NULL, fault_set_blocks, "%llu\n");

static void fault_add_files(struct fault_disk *fd)
{
	struct dentry *dir = debugfs_create_dir(fd->disk->disk_name, fault_dir);

	debugfs_create_u32("late_one_in", 0600, dir, &fd->late_one_in);
	debugfs_create_u32("delay_ms", 0600, dir, &fd->delay_ms);
	debugfs_create_u32("fail_one_in", 0600, dir, &fd->fail_one_in);
	debugfs_create_bool("stuck", 0600, dir, &fd->stuck);
	debugfs_create_file_unsafe("blocks", 0200, dir, fd, &fault_blocks_fops);
	debugfs_create_u32("wrong", 0400, dir, &fd->wrong);
	debugfs_create_atomic_t("queued", 0400, dir, &fd->queued);
}

static struct gendisk *fault_alloc_disk(void)
{
#ifdef RXE_NO_LIMITS_FEATURES
	return blk_alloc_disk(NUMA_NO_NODE) ?: ERR_PTR(-ENOMEM);
#else
	return blk_alloc_disk(NULL, NUMA_NO_NODE);
#endif
}

static int fault_add(unsigned int index)
{
	struct fault_disk *fd = &disks[index];
	struct gendisk *disk;
	int err;

	mutex_init(&fd->lock);
	fd->store = vmalloc(STAMP_MAX_BLOCKS * STAMP_BLOCK_SIZE);
	if (!fd->store)
		return -ENOMEM;
	for (u32 block = 0; block < STAMP_MAX_BLOCKS; block++)
		stamp_fill((void *)fd->store + block * STAMP_BLOCK_SIZE, index, block, 0);

	disk = fault_alloc_disk();
	if (IS_ERR(disk))
		return PTR_ERR(disk);
	disk->fops = &fault_ops;
	disk->private_data = fd;
	snprintf(disk->disk_name, sizeof(disk->disk_name), "fault%u", index);
	err = add_disk(disk);
	if (err) {
		put_disk(disk);
		return err;
	}
	fd->disk = disk;
	fault_add_files(fd);
	return fault_set_blocks(fd, STAMP_MAX_BLOCKS);
}

static void fault_exit(void)
{
	debugfs_remove(fault_dir);
	destroy_workqueue(fault_wq);
	for (struct fault_disk *fd = disks; fd < disks + FAULT_DISKS; fd++) {
		if (fd->disk) {
			del_gendisk(fd->disk);
			put_disk(fd->disk);
		}
		vfree(fd->store);
	}
}
module_exit(fault_exit);

static int __init fault_init(void)
{
	int err = 0;

	fault_wq = alloc_workqueue("fault_disk", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!fault_wq)
		return -ENOMEM;
	fault_dir = debugfs_create_dir("fault_disk", NULL);
	for (unsigned int index = 0; index < FAULT_DISKS && !err; index++)
		err = fault_add(index);
	if (err)
		fault_exit();
	return err;
}
module_init(fault_init);

MODULE_DESCRIPTION("RAM disks with faults, for RNBD's torture test");
MODULE_LICENSE("GPL");
