// SPDX-License-Identifier: GPL-2.0-only
/*
 * Device names and numbers are reused for other disks, so they cannot identify one.
 * Within a boot the server uses the disk's sequence number, which is never reused and
 * changes with the medium. Across boots it needs a persistent name from the disk's
 * driver, and drivers expose those only in sysfs.
 */

#include "srv-identity.h"

#include <linux/file.h>
#include <linux/fs.h>
#include <linux/shmem_fs.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <linux/unaligned.h>
#include <linux/uuid.h>

/* The first of these sysfs attributes that has a value is the disk's persistent name. */
static const struct {
	const char *attribute;
	/* An optional second attribute, whose value is appended to the name. */
	const char *detail;
	bool unique;
} rnbd_srv_disk_names[] = {
	{ "dm/uuid", .unique = true },
	{ "md/uuid", .unique = true },
	{ "wwid", .unique = true },
	{ "device/wwid", .unique = true },
	{ "serial", .unique = true },
	{ "loop/backing_file", "loop/offset" },
	{ "dm/name" },
};

static siphash_key_t rnbd_srv_boot_id;

/**
 * rnbd_srv_hash() - compute the hash that the state file uses for names and checksums
 * @data: the bytes to hash
 * @len: the length of @data
 *
 * The results are stored, so the key must never change. They need not be secret.
 *
 * Return: the hash.
 */
u64 rnbd_srv_hash(const void *data, size_t len)
{
	static const siphash_key_t key;

	return siphash(data, len, &key);
}

/**
 * rnbd_srv_identity_init() - find an ID for the current boot
 *
 * The ID must survive a reload of the module, so that stored disk sequence numbers stay
 * valid, and must differ after a reboot. The kernel does not export its boot ID. But it
 * mounts an internal tmpfs once per boot, with a random UUID, which serves the same
 * purpose.
 *
 * Without CONFIG_SHMEM that UUID is null, and each load counts as a new boot. That is
 * safe: clients then need other evidence that their disk is unchanged.
 *
 * Return: 0 or a negative errno.
 */
int rnbd_srv_identity_init(void)
{
	struct file *file = shmem_file_setup("rnbd-boot-id", 0, 0);
	uuid_t uuid;

	if (IS_ERR(file))
		return PTR_ERR(file);
	uuid_copy(&uuid, &file_inode(file)->i_sb->s_uuid);
	fput(file);

	if (uuid_is_null(&uuid))
		uuid_gen(&uuid);
	export_uuid((u8 *)&rnbd_srv_boot_id, &uuid);
	return 0;
}

static ssize_t rnbd_srv_read_attribute(dev_t dev, const char *attribute, char *buf, size_t size)
{
	struct file *file;
	loff_t pos = 0;
	char path[64];
	ssize_t len;

	snprintf(path, sizeof(path), "/sys/dev/block/%u:%u/%s", MAJOR(dev), MINOR(dev), attribute);
	file = filp_open(path, O_RDONLY, 0);
	if (IS_ERR(file))
		return PTR_ERR(file);
	len = kernel_read(file, buf, size, &pos);
	fput(file);
	return len;
}

static int rnbd_srv_find_name(struct rnbd_srv_identity *identity)
{
	char *buf __free(kfree) = kmalloc(PATH_MAX, GFP_KERNEL);

	if (!buf)
		return -ENOMEM;
	for (int i = 0; i < ARRAY_SIZE(rnbd_srv_disk_names); i++) {
		const char *detail = rnbd_srv_disk_names[i].detail;
		ssize_t len, more = 0;

		len = rnbd_srv_read_attribute(identity->dev, rnbd_srv_disk_names[i].attribute,
					      buf, PATH_MAX);
		if (len == -ENOMEM)
			return len;
		if (len <= 0 || *buf == '\n')
			continue;
		if (detail)
			more = rnbd_srv_read_attribute(identity->dev, detail, buf + len,
						       PATH_MAX - len);
		if (more < 0)
			return more;
		identity->id = rnbd_srv_hash(buf, len + more);
		identity->unique = rnbd_srv_disk_names[i].unique;
		break;
	}
	return 0;
}

/* Returns the identity of @bdev without its persistent name. */
static struct rnbd_srv_identity rnbd_srv_boot_identity(struct block_device *bdev)
{
	struct rnbd_srv_identity identity = {
		.boot = siphash_1u64(0, &rnbd_srv_boot_id),
		.diskseq = bdev->bd_disk->diskseq,
		.start = get_start_sect(bdev),
		.end = U64_MAX,
		.dev = disk_devt(bdev->bd_disk),
	};

	if (bdev_is_partition(bdev))
		identity.end = identity.start + bdev_nr_sectors(bdev);
	return identity;
}

/**
 * rnbd_srv_identify() - determine the identity of a block device
 * @bdev: the block device
 * @identity: receives the result
 *
 * Context: Reads sysfs, so the caller must not hold a lock that a sysfs attribute
 * takes.
 * Return: 0 or a negative errno.
 */
int rnbd_srv_identify(struct block_device *bdev, struct rnbd_srv_identity *identity)
{
	*identity = rnbd_srv_boot_identity(bdev);
	return rnbd_srv_find_name(identity);
}

static bool rnbd_srv_spans_overlap(const struct rnbd_srv_identity *a,
				   const struct rnbd_srv_identity *b)
{
	return a->start < b->end && b->start < a->end;
}

/**
 * rnbd_srv_bdevs_overlap() - check whether two open block devices share sectors
 * @a: a disk or a partition
 * @b: another disk or partition
 *
 * Return: true if they are overlapping parts of one disk.
 */
bool rnbd_srv_bdevs_overlap(struct block_device *a, struct block_device *b)
{
	struct rnbd_srv_identity first = rnbd_srv_boot_identity(a);
	struct rnbd_srv_identity second = rnbd_srv_boot_identity(b);

	return first.diskseq == second.diskseq && rnbd_srv_spans_overlap(&first, &second);
}

/**
 * rnbd_srv_is_same() - check whether a path or an export still refers to the same disk
 * @old: the identity that was stored for that path or export
 * @now: its current identity
 *
 * After a reboot, a disk without a persistent name is assumed to be the same, because
 * the path is all that identifies it.
 *
 * Return: true if the disk is the same.
 */
bool rnbd_srv_is_same(const struct rnbd_srv_identity *old, const struct rnbd_srv_identity *now)
{
	if (old->start != now->start)
		return false;
	if (old->boot == now->boot && old->diskseq == now->diskseq)
		return true;
	return old->id == now->id && (old->id || old->boot != now->boot);
}

/**
 * rnbd_srv_may_overlap() - check whether two identities may refer to the same sectors
 * @a: one identity
 * @b: another identity, possibly from another boot or for another path
 *
 * Return: true if they overlap, or if disks without persistent names had the same
 * device number in different boots.
 */
bool rnbd_srv_may_overlap(const struct rnbd_srv_identity *a, const struct rnbd_srv_identity *b)
{
	if (!rnbd_srv_spans_overlap(a, b))
		return false;
	if (a->id && a->id == b->id)
		return true;
	if (a->boot == b->boot)
		return a->diskseq == b->diskseq;
	return !a->id && !b->id && a->dev == b->dev;
}

/**
 * rnbd_srv_encode_identity() - fill in the identity in the reply to OPEN
 * @bdev: the block device
 * @wire: the reply's identity field
 */
void rnbd_srv_encode_identity(struct block_device *bdev, struct rnbd_wire_identity *wire)
{
	struct rnbd_srv_identity identity = rnbd_srv_boot_identity(bdev);
	__le64 disk;

	wire->magic = cpu_to_le16(RNBD_IDENTITY_MAGIC);
	put_unaligned_le16(identity.boot, wire->boot);
	disk = cpu_to_le64(siphash_2u64(identity.diskseq, identity.start, &rnbd_srv_boot_id));
	memcpy(wire->disk, &disk, sizeof(wire->disk));
}
