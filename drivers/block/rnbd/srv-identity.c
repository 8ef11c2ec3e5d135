// SPDX-License-Identifier: GPL-2.0-only
/*
 * Which disk a block device is. A name or a device number passes to other disks,
 * but a sequence number is used once in a boot, and changes with the medium.
 */

#include "srv.h"

#include <linux/fs.h>
#include <linux/siphash.h>
#include <linux/unaligned.h>
#include <linux/uuid.h>

struct rnbd_srv_span rnbd_srv_span_of(struct block_device *bdev)
{
	struct rnbd_srv_span span = {
		.diskseq = bdev->bd_disk->diskseq,
		.start = get_start_sect(bdev),
		.end = U64_MAX,
	};

	if (bdev_is_partition(bdev))
		span.end = span.start + bdev_nr_sectors(bdev);
	return span;
}

bool rnbd_srv_span_overlaps(const struct rnbd_srv_span *span,
			    struct block_device *bdev)
{
	struct rnbd_srv_span other = rnbd_srv_span_of(bdev);

	return span->diskseq == other.diskseq && span->start < other.end &&
	       other.start < span->end;
}

/* The kernel gives modules no other way to it. */
static int rnbd_srv_read_boot_id(siphash_key_t *id)
{
	struct file *file = filp_open("/proc/sys/kernel/random/boot_id", O_RDONLY, 0);
	char text[UUID_STRING_LEN + 1] = "";
	loff_t pos = 0;

	if (IS_ERR(file))
		return PTR_ERR(file);
	kernel_read(file, text, UUID_STRING_LEN, &pos);
	fput(file);
	return uuid_parse(text, (uuid_t *)id);
}

/* Without /proc it stays zero, and the client has only its own evidence. */
void rnbd_srv_identify(struct block_device *bdev,
		       struct rnbd_wire_identity *identity)
{
	struct rnbd_srv_span span = rnbd_srv_span_of(bdev);
	siphash_key_t boot_id;
	__le64 disk;

	if (rnbd_srv_read_boot_id(&boot_id))
		return;
	identity->magic = cpu_to_le16(RNBD_IDENTITY_MAGIC);
	put_unaligned_le16(siphash_1u64(0, &boot_id), identity->boot);
	disk = cpu_to_le64(siphash_2u64(span.diskseq, span.start, &boot_id));
	memcpy(identity->disk, &disk, sizeof(identity->disk));
}
