// SPDX-License-Identifier: GPL-2.0-only
/*
 * Verifies that a disk which is reopened after an outage is the same disk.
 *
 * The identity that our server sends proves this, until the server reboots or the disk
 * is detached and attached again. After that, the client compares the disk's persistent
 * ID, if it has one. A changed export UUID means a different disk. An unchanged UUID is
 * trusted if there is no better evidence.
 *
 * The same disk can still hold different data, for example after a snapshot is
 * restored. So with any server the client also keeps samples: hashes of a few sectors
 * that this mapping has read or written. It reads these sectors back before it resumes.
 * A sector of zeroes is never sampled, because every disk has such sectors.
 */

#include "clt.h"

#include <linux/highmem.h>
#include <linux/siphash.h>
#include <linux/slab.h>

/*
 * Only recent writes distinguish a disk from its snapshot. The last write slot is
 * therefore replaced as often as once a jiffy. One of the other slots, in turn, is
 * replaced at this interval.
 */
#define RNBD_SAMPLE_RENEWAL	HZ
#define RNBD_NEWEST_SAMPLE	(RNBD_SAMPLES - 1)

static u64 rnbd_hash_sector(const void *data)
{
	static const siphash_key_t key;

	return siphash(data, SECTOR_SIZE, &key);
}

/* Samples the first nonzero sector in @rq's first page. Returns false if there is none. */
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

/*
 * Drops the samples that the write @rq overlaps. This is called both when a write
 * starts and when it completes, because the data can reach the disk at any time in
 * between.
 */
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

/*
 * Returns the slot for a new sample, or NULL if the request should not be sampled. To
 * bound the cost, at most one request per jiffy is sampled in each direction, except
 * that a write is always sampled if there is no write sample at all.
 */
static struct rnbd_sample *rnbd_find_sample_slot(struct rnbd_evidence *evidence, int dir)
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
	if (dir == READ || !age)
		return NULL;
	if (jiffies - READ_ONCE(evidence->rotated_at) > RNBD_SAMPLE_RENEWAL)
		return &samples[READ_ONCE(evidence->turn) % RNBD_NEWEST_SAMPLE];
	return READ_ONCE(samples[RNBD_NEWEST_SAMPLE].pending) ? NULL : &samples[RNBD_NEWEST_SAMPLE];
}

/**
 * rnbd_clt_sample_start() - update the samples for a request that is about to be sent
 * @evidence: the device's evidence
 * @rq: the block request
 *
 * Return: true if the request is being sampled. Pass this to rnbd_clt_sample_end().
 */
bool rnbd_clt_sample_start(struct rnbd_evidence *evidence, struct request *rq)
{
	int dir = rq_data_dir(rq);
	struct rnbd_sample sample, *slot;

	if (dir == WRITE)
		rnbd_drop_overwritten(evidence, rq);
	slot = bio_has_data(rq->bio) ? rnbd_find_sample_slot(evidence, dir) : NULL;
	if (likely(!slot))
		return false;

	WRITE_ONCE(evidence->sampled_at[dir], jiffies);
	if (dir == READ)
		sample = (struct rnbd_sample) { blk_rq_pos(rq), blk_rq_sectors(rq) };
	else if (!rnbd_take_sample(rq, &sample))
		return false;
	sample.pending = rq;

	guard(spinlock_irqsave)(&evidence->lock);
	/*
	 * Do not sample a read of sectors that a failed write may still change. A new
	 * write is safe to sample, because RTRS orders it after the failed one.
	 */
	if (dir == READ && sample.sector < evidence->failed_end &&
	    evidence->failed_start < sample.sector + sample.sectors)
		return false;
	*slot = sample;
	if (dir == WRITE && slot != &evidence->samples[WRITE][RNBD_NEWEST_SAMPLE]) {
		WRITE_ONCE(evidence->turn, evidence->turn + 1);
		WRITE_ONCE(evidence->rotated_at, jiffies);
	}
	return true;
}

/**
 * rnbd_clt_sample_end() - update the samples for a request that has completed or is
 *	requeued
 * @evidence: the device's evidence
 * @rq: the block request
 * @sampled: the result of rnbd_clt_sample_start()
 * @err: the request's result
 */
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
		/* Drop the sample if the page was modified while the write was in flight. */
		if (rq_data_dir(rq) == WRITE &&
		    (now.sector != samples[i].sector || now.hash != samples[i].hash))
			now.sectors = 0;
		samples[i] = now;
	}
}

/**
 * rnbd_clt_sample_failed() - record a request that was sent and has finally failed
 * @evidence: the device's evidence
 * @rq: the block request
 *
 * The server may still execute a failed write, so the content of its sectors is
 * unknown.
 */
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

/**
 * rnbd_clt_forget_samples() - drop all samples, and the range of failed writes
 * @evidence: the device's evidence
 */
void rnbd_clt_forget_samples(struct rnbd_evidence *evidence)
{
	guard(spinlock_irqsave)(&evidence->lock);
	memset(evidence->samples, 0, sizeof(evidence->samples));
	evidence->failed_end = 0;
}

/*
 * Reads back the samples of direction @dir. Returns the number of samples if all match,
 * -EILSEQ if one differs, or another errno if a read fails.
 */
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

/* Returns true if another client may legitimately have overwritten the sampled sectors. */
static bool rnbd_clt_has_other_writer(const struct rnbd_clt_device *dev,
				      const struct rnbd_export_info *info)
{
	if (dev->access == RNBD_ACCESS_RO)
		return true;
	return info->extended ? info->shared : dev->access == RNBD_ACCESS_MIGRATION;
}

/**
 * rnbd_clt_check_identity() - decide whether a device may resume on the reopened disk
 * @dev: the device, which has no I/O in flight
 * @info: the server's current description of the disk
 *
 * This compares the disk's size and IDs with those from before the outage, checks that no
 * acknowledged write can have been lost, and reads back samples of recent I/O.
 *
 * Context: The caller holds the device's reopen_lock. Sleeps while it reads the server's disk.
 * Return: %RNBD_NOT_REFUSED (0) to resume; a positive &enum rnbd_clt_refusal, after which I/O fails
 *	until an operator acts; or a negative errno if the check should be retried.
 */
int rnbd_clt_check_identity(struct rnbd_clt_device *dev,
			    const struct rnbd_export_info *info)
{
	struct rnbd_evidence *evidence = &dev->evidence;
	const struct rnbd_wire_identity *old = &evidence->identity;
	bool identified = old->magic && info->identity.magic;
	bool same_attachment = identified && !memcmp(old, &info->identity, sizeof(*old));
	bool named = !uuid_is_null(&evidence->uuid) && !uuid_is_null(&info->uuid);
	bool extended = evidence->extended && info->extended;
	bool known = same_attachment || named || (extended && info->disk_id);
	int written, read;

	if (info->sectors < get_capacity(dev->disk))
		return RNBD_SHRUNK;
	if (!same_attachment && named && !uuid_equal(&evidence->uuid, &info->uuid))
		return RNBD_OTHER_EXPORT;
	if (!same_attachment && extended && evidence->disk_id != info->disk_id)
		return RNBD_OTHER_DISK;
	if (rnbd_clt_may_have_lost_writes(dev, info, same_attachment))
		return RNBD_LOST_WRITES;
	if (rnbd_clt_has_other_writer(dev, info) && (known || !identified))
		return RNBD_NOT_REFUSED;

	written = rnbd_read_back(dev, info, WRITE);
	read = written < 0 ? written : rnbd_read_back(dev, info, READ);
	if (read < 0)
		return read == -EILSEQ ? RNBD_OTHER_DISK : read;
	if (!identified || known || written)
		return RNBD_NOT_REFUSED;

	/*
	 * Only read samples are left, and a copy of the disk would match them too.
	 * Accept them after a server reboot. Within one boot, a new identity means that
	 * somebody replaced the disk.
	 */
	if (read && memcmp(old->boot, info->identity.boot, sizeof(old->boot)))
		return RNBD_NOT_REFUSED;
	return RNBD_UNPROVEN_DISK;
}
