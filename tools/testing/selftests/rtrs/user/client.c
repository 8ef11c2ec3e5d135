// SPDX-License-Identifier: GPL-2.0-only
/* Client sessions, and streams of requests whose data is compared. */

#include <linux/random.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uio.h>

#include "user.h"

#define MAX_PATHS	4
#define GUARD		0xa5

struct client {
	struct rtrs_clt_sess *sess;
	struct rtrs_permit *latest;	/* for "expire" and "abandon" */
	int nr_down;
	int nr_up;
};

struct stream {
	struct rtrs_clt_sess *sess;
	wait_queue_head_t wait;		/* its lock protects the list */
	struct list_head done;
	u32 size;
	u32 segment;
	u32 offset;
	u32 flags;
	int status;
	int reads;			/* percent */
	bool polled;
	bool oversized;
};

/* Lives in its permit. Each segment has its own allocation. */
struct request {
	struct list_head entry;
	struct stream *stream;
	struct rtrs_permit *permit;
	struct sg_table table;
	u32 seed;
	int dir;
	int status;
	bool outstanding;
};

static struct client clients[8];
static atomic_t nr_completed;
static u64 elapsed_ns;	/* of the last stream, without its set-up */

static struct client *pick(char **argv)
{
	return &clients[user_number(argv, "id", 0) % ARRAY_SIZE(clients)];
}

static void link_event(void *priv, enum rtrs_clt_link_ev ev)
{
	struct client *client = priv;

	might_sleep();
	if (ev == RTRS_CLT_LINK_EV_DISCONNECTED)
		WARN_ON(client->nr_down++ != client->nr_up);
	else
		WARN_ON(++client->nr_up != client->nr_down);
}

/* open [id=N] name=TEXT port=N [poll=N] [attempts=N] [delay=N] path=ADDR... */
int user_open(char **argv)
{
	struct sockaddr_storage storage[MAX_PATHS][2];
	struct rtrs_clt_ops ops = { .priv = pick(argv), .link_ev = link_event };
	u16 port = user_number(argv, "port", 0);
	struct client *client = ops.priv;
	struct rtrs_addr paths[MAX_PATHS];
	struct rtrs_clt_sess *sess;
	int nr = 0;

	if (client->sess)
		return -EBUSY;
	for (char **word = argv; *word && nr < MAX_PATHS; word++) {
		size_t prefix = str_has_prefix(*word, "path=");
		int err;

		if (!prefix)
			continue;
		paths[nr] = (struct rtrs_addr) { .src = &storage[nr][0], .dst = &storage[nr][1] };
		err = rtrs_addr_to_sockaddr(*word + prefix, strlen(*word), port, &paths[nr++]);
		if (err)
			return err;
	}

	*client = (struct client) {};
	sess = rtrs_clt_open(&ops, user_text(argv, "name") ?: "", paths, nr, port,
			     sizeof(struct request), user_number(argv, "delay", 30),
			     user_number(argv, "attempts", -1), user_number(argv, "poll", 0));
	if (IS_ERR(sess))
		return PTR_ERR(sess);
	client->sess = sess;
	return 0;
}

static int close_client(struct client *client)
{
	struct rtrs_clt_sess *sess = xchg(&client->sess, NULL);

	if (!sess)
		return -EBADF;
	rtrs_clt_close(sess);
	WARN_ON(client->nr_down != client->nr_up + 1);
	return 0;
}

/* close [id=N] */
int user_close(char **argv)
{
	return close_client(pick(argv));
}

/* expire [id=N]: gives up the request that was set up last. */
int user_expire(char **argv)
{
	rtrs_clt_expire(pick(argv)->sess, pick(argv)->latest);
	return 0;
}

/* abandon [id=N]: the same, but keeps the path. */
int user_abandon(char **argv)
{
	rtrs_clt_abandon(pick(argv)->sess, pick(argv)->latest);
	return 0;
}

static void confirm(void *priv, int err)
{
	struct request *request = priv;
	struct stream *stream = request->stream;
	unsigned long flags;

	WARN_ON(!request->outstanding);
	request->outstanding = false;
	request->status = err;
	atomic_inc(&nr_completed);

	spin_lock_irqsave(&stream->wait.lock, flags);
	list_add_tail(&request->entry, &stream->done);
	wake_up_locked(&stream->wait);
	spin_unlock_irqrestore(&stream->wait.lock, flags);
}

/* Writes the pattern, or compares with it and checks the byte after each segment. */
static bool walk_pattern(struct request *request, bool fill)
{
	struct scatterlist *sg;
	u32 offset = 0;
	int n;

	for_each_sgtable_sg(&request->table, sg, n) {
		u8 *bytes = sg_virt(sg);

		for (u32 i = 0; i < sg->length; i++, offset++) {
			if (fill)
				bytes[i] = user_pattern(request->seed, offset);
			else if (bytes[i] != user_pattern(request->seed, offset))
				return false;
		}
		if (bytes[sg->length] != GUARD)
			return false;
	}
	return true;
}

static int submit(struct request *request)
{
	struct rtrs_clt_req_ops ops = { .priv = request, .conf_fn = confirm };
	struct stream *stream = request->stream;
	struct user_msg msg = {
		.seed = cpu_to_le32(++request->seed),
		.flags = cpu_to_le32(stream->flags),
		.status = cpu_to_le32(stream->status),
	};
	struct kvec vec[] = {
		{ &msg, 5 },
		{ (u8 *)&msg + 5, sizeof(msg) - 5 },
		{ page_address(ZERO_PAGE(0)), stream->oversized ? PAGE_SIZE : 0 },
	};
	int err;

	request->dir = request->seed * 37 % 100 < stream->reads ? READ : WRITE;
	if (request->dir == WRITE && stream->flags & USER_VERIFY)
		walk_pattern(request, true);

	request->outstanding = true;
	err = rtrs_clt_request(request->dir, &ops, stream->sess, request->permit, vec,
			       ARRAY_SIZE(vec), stream->size, request->table.sgl,
			       request->table.orig_nents);
	if (err)
		request->outstanding = false;
	return err;
}

static struct request *next_done(struct stream *stream)
{
	struct request *request;

	while (stream->polled && list_empty(&stream->done)) {
		rtrs_clt_rdma_cq_direct(stream->sess, 0);
		schedule_timeout_idle(1);
	}
	wait_event_idle(stream->wait, !list_empty(&stream->done));

	spin_lock_irq(&stream->wait.lock);
	request = list_first_entry(&stream->done, struct request, entry);
	list_del(&request->entry);
	spin_unlock_irq(&stream->wait.lock);
	return request;
}

static int check(struct request *request)
{
	if (request->status || !(request->stream->flags & USER_VERIFY))
		return request->status;
	return walk_pattern(request, false) ? 0 : -EILSEQ;
}

static void free_request(struct request *request)
{
	struct scatterlist *sg;
	int n;

	for_each_sgtable_sg(&request->table, sg, n)
		if (sg_page(sg))
			put_page(sg_page(sg));
	sg_free_table(&request->table);
	rtrs_clt_put_permit(request->stream->sess, request->permit);
}

static int alloc_data(struct request *request)
{
	struct stream *stream = request->stream;
	struct scatterlist *sg;
	u32 left = stream->size;
	int n;

	if (!left)
		return 0;
	if (sg_alloc_table(&request->table, DIV_ROUND_UP(left, stream->segment), GFP_KERNEL)) {
		request->table.orig_nents = 0;
		return -ENOMEM;
	}
	for_each_sgtable_sg(&request->table, sg, n) {
		u32 len = min(left, stream->segment);
		struct page *page = alloc_pages(GFP_KERNEL | __GFP_COMP | __GFP_ZERO,
						get_order(stream->offset + len + 1));

		if (!page)
			return -ENOMEM;
		sg_set_page(sg, page, len, stream->offset);
		((u8 *)sg_virt(sg))[len] = GUARD;
		left -= len;
	}
	return 0;
}

static int start_request(struct client *client, struct stream *stream, char **argv)
{
	struct rtrs_permit *permit;
	struct request *request;
	int err;

	permit = rtrs_clt_get_permit(stream->sess,
				     user_number(argv, "admin", 0) ? RTRS_ADMIN_CON : RTRS_IO_CON,
				     user_number(argv, "wait", RTRS_PERMIT_NOWAIT));
	if (!permit)
		return -EBUSY;
	if (stream->polled)
		rtrs_clt_set_polled(stream->sess, permit, 0);
	if (user_number(argv, "more", 0))
		rtrs_clt_set_more(permit);
	client->latest = permit;

	request = rtrs_permit_to_pdu(permit);
	*request = (struct request) { .stream = stream, .permit = permit };
	request->seed = get_random_u32();
	err = alloc_data(request) ?: submit(request);
	if (err)
		free_request(request);
	return err;
}

/*
 * io [id=N] [count=N] [depth=N] [size=N] [segment=N] [offset=N] [reads=PERCENT] [verify=0]
 *    [status=N] [park=1] [admin=1] [polled=1] [oversized=1] [wait=N] [more=1]
 *
 * Returns the first error. With count=-1 it goes on until a signal comes.
 */
int user_io(char **argv)
{
	struct client *client = pick(argv);
	struct stream stream = {
		.sess = client->sess,
		.size = user_number(argv, "size", 4096),
		.segment = user_number(argv, "segment", 4096),
		.offset = user_number(argv, "offset", 0),
		.flags = (user_number(argv, "verify", 1) ? USER_VERIFY : 0) |
			 (user_number(argv, "park", 0) ? USER_PARK : 0),
		.status = user_number(argv, "status", 0),
		.reads = user_number(argv, "reads", 50),
		.polled = user_number(argv, "polled", 0),
		.oversized = user_number(argv, "oversized", 0),
	};
	unsigned long left = user_number(argv, "count", 1);
	long depth = user_number(argv, "depth", 1);
	int running = 0, err = 0;
	u64 start;

	if (!stream.sess)
		return -EBADF;
	init_waitqueue_head(&stream.wait);
	INIT_LIST_HEAD(&stream.done);

	for (; !err && left && running < depth; left--) {
		err = start_request(client, &stream, argv);
		running += !err;
	}
	rtrs_clt_flush(stream.sess);
	start = ktime_get_ns();
	while (running) {
		struct request *request = next_done(&stream);

		err = err ?: check(request);
		if (!err && left && !signal_pending(current)) {
			left--;
			err = submit(request);
			if (!err)
				continue;
		}
		free_request(request);
		running--;
	}
	elapsed_ns = ktime_get_ns() - start;
	return err;
}

void user_client_show(struct seq_file *file)
{
	struct rtrs_attrs attrs;

	seq_printf(file, "completed %d\nelapsed_ns %llu\ndown %d\nup %d\n",
		   atomic_read(&nr_completed), elapsed_ns, clients[0].nr_down, clients[0].nr_up);
	if (clients[0].sess && !rtrs_clt_query(clients[0].sess, &attrs))
		seq_printf(file, "queue_depth %u\nmax_io_size %u\nmax_segments %u\n",
			   attrs.queue_depth, attrs.max_io_size, attrs.max_segments);
}

void user_client_exit(void)
{
	for (int i = 0; i < ARRAY_SIZE(clients); i++)
		close_client(&clients[i]);
}
