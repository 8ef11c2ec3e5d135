// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whether a disk that is opened again is the same disk.
 *
 * Our server's identity proves it, until that host boots or attaches the disk
 * anew. An export's uuid can disprove it, and is the operator's word where nothing
 * else speaks. Beyond that, and with any server, there are samples: the hashes of
 * a few sectors that this mapping has read or written, and that it can read back.
 * A sector of zeroes is no sample, since every disk has those.
 */

#include "clt.h"

#include <linux/highmem.h>
#include <linux/siphash.h>
#include <linux/slab.h>

/* Recent writes also tell a disk from its snapshot. */
#define RNBD_SAMPLE_RENEWAL	HZ

static u64 rnbd_hash_sector(const void *data)
{
	static const siphash_key_t key;

	return siphash(data, SECTOR_SIZE, &key);
}

/* Takes the first sector of @rq's first page that is not all zero. */
static bool rnbd_take_sample(struct request *rq, struct rnbd_sample *sample)
{
	struct bio_vec vec = bio_iovec(rq->bio);
	const u8 *data = bvec_kmap_local(&vec);
	const u8 *found = memchr_inv(data, 0, round_down(vec.bv_len, SECTOR_SIZE));

	if (found) {
		size_t index = (found - data) >> SECTOR_SHIFT;

		*sample = (struct rnbd_sample) {
			.sector = blk_rq_pos(rq) + index,
			.sectors = 1,
			.hash = rnbd_hash_sector(data + (index << SECTOR_SHIFT)),
		};
	}
	kunmap_local(data);
	return found;
}

static bool rnbd_overwrites(const struct request *rq, const struct rnbd_sample *sample)
{
	sector_t start = READ_ONCE(sample->sector);
	unsigned int sectors = READ_ONCE(sample->sectors);

	return sectors && start < blk_rq_pos(rq) + blk_rq_sectors(rq) &&
	       blk_rq_pos(rq) < start + sectors && READ_ONCE(sample->pending) != rq;
}

/* At both ends of a write, since it may land at any time between them. */
static void rnbd_drop_overwritten(struct rnbd_evidence *evidence, const struct request *rq)
{
	for (int dir = READ; dir <= WRITE; dir++) {
		for (int i = 0; i < RNBD_SAMPLES; i++) {
			struct rnbd_sample *sample = &evidence->samples[dir][i];

			if (likely(!rnbd_overwrites(rq, sample)))
				continue;
			guard(spinlock_irqsave)(&evidence->lock);
			if (rnbd_overwrites(rq, sample))
				*sample = (struct rnbd_sample) {};
		}
	}
}

/* At most one in a tick, unless it would be the only one of a write. */
static struct rnbd_sample *rnbd_find_place(struct rnbd_evidence *evidence, int dir)
{
	unsigned long age = jiffies - READ_ONCE(evidence->sampled_at[dir]);
	struct rnbd_sample *samples = evidence->samples[dir], *unused = NULL;
	bool has_any = dir == READ;

	for (int i = 0; i < RNBD_SAMPLES; i++) {
		if (READ_ONCE(samples[i].sectors))
			has_any = true;
		else
			unused = &samples[i];
	}
	if (unused)
		return age || !has_any ? unused : NULL;
	if (dir == WRITE && age > RNBD_SAMPLE_RENEWAL)
		return &samples[READ_ONCE(evidence->turn) % RNBD_SAMPLES];
	return NULL;
}

/* For each request that is sent. Returns whether it is to become a sample. */
bool rnbd_clt_sample_start(struct rnbd_evidence *evidence, struct request *rq)
{
	int dir = rq_data_dir(rq);
	struct rnbd_sample sample, *place;

	if (dir == WRITE)
		rnbd_drop_overwritten(evidence, rq);
	place = bio_has_data(rq->bio) ? rnbd_find_place(evidence, dir) : NULL;
	if (likely(!place))
		return false;

	WRITE_ONCE(evidence->sampled_at[dir], jiffies);
	if (dir == READ)
		sample = (struct rnbd_sample) { blk_rq_pos(rq), blk_rq_sectors(rq) };
	else if (!rnbd_take_sample(rq, &sample))
		return false;
	sample.pending = rq;

	guard(spinlock_irqsave)(&evidence->lock);
	/* A write is ordered behind a failed one, but a read may overtake it. */
	if (dir == READ && sample.sector < evidence->failed_end &&
	    evidence->failed_start < sample.sector + sample.sectors)
		return false;
	*place = sample;
	WRITE_ONCE(evidence->turn, evidence->turn + dir);
	return true;
}

/* For each of those, when it has completed or is to be sent again. */
void rnbd_clt_sample_end(struct rnbd_evidence *evidence, struct request *rq,
			 bool sampled, int err)
{
	struct rnbd_sample *samples = evidence->samples[rq_data_dir(rq)];
	struct rnbd_sample now = {};

	if (rq_data_dir(rq) == WRITE)
		rnbd_drop_overwritten(evidence, rq);
	if (likely(!sampled))
		return;
	if (!err)
		rnbd_take_sample(rq, &now);

	guard(spinlock_irqsave)(&evidence->lock);
	for (int i = 0; i < RNBD_SAMPLES; i++) {
		if (samples[i].pending != rq)
			continue;
		/* A page may change while it is being written. */
		if (rq_data_dir(rq) == WRITE &&
		    (now.sector != samples[i].sector || now.hash != samples[i].hash))
			now.sectors = 0;
		samples[i] = now;
	}
}

/* For a request that has been sent, and fails for good. */
void rnbd_clt_sample_failed(struct rnbd_evidence *evidence, const struct request *rq)
{
	sector_t start = blk_rq_pos(rq);

	if (rq_data_dir(rq) != WRITE)
		return;
	scoped_guard(spinlock_irqsave, &evidence->lock) {
		if (!evidence->failed_end || start < evidence->failed_start)
			evidence->failed_start = start;
		evidence->failed_end = max(evidence->failed_end, start + blk_rq_sectors(rq));
	}
	rnbd_drop_overwritten(evidence, rq);
}

void rnbd_clt_forget_samples(struct rnbd_evidence *evidence)
{
	guard(spinlock_irqsave)(&evidence->lock);
	memset(evidence->samples, 0, sizeof(evidence->samples));
	evidence->failed_end = 0;
}

/* Returns how many samples of one direction the disk has, or -EILSEQ if it lacks one. */
static int rnbd_read_back(struct rnbd_clt_device *dev,
			  const struct rnbd_export_info *info, int dir)
{
	u32 size = info->limits.logical_block_size;
	int found = 0;

	u8 *block __free(kfree) = kmalloc(size, GFP_NOIO);
	if (!block)
		return -ENOMEM;
	for (int i = 0; i < RNBD_SAMPLES; i++) {
		struct rnbd_sample sample;
		unsigned int offset;
		int err;

		scoped_guard(spinlock_irqsave, &dev->evidence.lock)
			sample = dev->evidence.samples[dir][i];
		if (!sample.sectors || sample.pending || sample.sector >= info->sectors)
			continue;

		offset = (sample.sector << SECTOR_SHIFT) & (size - 1);
		err = rnbd_clt_read_block(dev, info->id, sample.sector - (offset >> SECTOR_SHIFT),
					  block, size);
		if (err)
			return err == -EILSEQ ? -EIO : err;
		if (rnbd_hash_sector(block + offset) != sample.hash)
			return -EILSEQ;
		found++;
	}
	return found;
}

/* The device has no I/O. Returns an enum rnbd_clt_refusal, or an error if it cannot tell yet. */
int rnbd_clt_check_identity(struct rnbd_clt_device *dev,
			    const struct rnbd_export_info *info)
{
	const struct rnbd_wire_identity *old = &dev->evidence.identity;
	bool identified = old->magic && info->identity.magic;
	bool named = !uuid_is_null(&dev->evidence.uuid) && !uuid_is_null(&info->uuid);
	int written, read;

	if (info->sectors < get_capacity(dev->disk))
		return RNBD_SHRUNK;
	if (identified && !memcmp(old, &info->identity, sizeof(*old)))
		return RNBD_NOT_REFUSED;
	if (named && !uuid_equal(&dev->evidence.uuid, &info->uuid))
		return RNBD_OTHER_EXPORT;
	/* Another client may rightly have changed every sample. */
	if ((!identified && dev->access != RNBD_ACCESS_RW) ||
	    (named && dev->access == RNBD_ACCESS_RO))
		return RNBD_NOT_REFUSED;

	written = rnbd_read_back(dev, info, WRITE);
	read = written < 0 ? written : rnbd_read_back(dev, info, READ);
	if (read < 0)
		return read == -EILSEQ ? RNBD_OTHER_DISK : read;
	if (!identified || named || written)
		return RNBD_NOT_REFUSED;

	/* Within a boot it has been replaced on purpose, and a copy reads the same. */
	if (read && memcmp(old->boot, info->identity.boot, sizeof(old->boot)))
		return RNBD_NOT_REFUSED;
	return RNBD_UNPROVEN_DISK;
}
