/* SPDX-License-Identifier: GPL-2.0-only */
/* Identifies the disk behind a block device, within one boot and across reboots. */
#ifndef RNBD_SRV_IDENTITY_H
#define RNBD_SRV_IDENTITY_H

#include <linux/blkdev.h>

#include "common.h"

/**
 * struct rnbd_srv_identity - the identity of a disk or a partition
 * @boot: identifies the boot in which @diskseq and @dev are valid
 * @diskseq: the whole disk's sequence number
 * @start: the first sector
 * @end: the sector after the last, or U64_MAX for a whole disk, which may grow
 * @id: hash of the disk's persistent name, or 0 if it has none
 * @dev: the whole disk's device number
 * @unique: the persistent name, such as a WWN, cannot be reused for another disk
 */
struct rnbd_srv_identity {
	u64 boot;
	u64 diskseq;
	u64 start;
	u64 end;
	u64 id;
	dev_t dev;
	bool unique;
};

u64 rnbd_srv_hash(const void *data, size_t len);
int rnbd_srv_identity_init(void);
int rnbd_srv_identify(struct block_device *bdev, struct rnbd_srv_identity *identity);
bool rnbd_srv_bdevs_overlap(struct block_device *a, struct block_device *b);
bool rnbd_srv_is_same(const struct rnbd_srv_identity *old, const struct rnbd_srv_identity *now);
bool rnbd_srv_may_overlap(const struct rnbd_srv_identity *a, const struct rnbd_srv_identity *b);
void rnbd_srv_encode_identity(struct block_device *bdev, struct rnbd_wire_identity *wire);

#endif /* RNBD_SRV_IDENTITY_H */
