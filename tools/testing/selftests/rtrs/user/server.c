// SPDX-License-Identifier: GPL-2.0-only
/* A server that checks written data, makes up read data and answers as it is asked. */

#include <linux/mm.h>
#include <linux/slab.h>

#include "rtrs-srv.h"
#include "user.h"

struct parked {
	struct llist_node entry;
	struct rtrs_srv_op *op;
};

static struct rtrs_srv_ctx *servers[4];
static LLIST_HEAD(parked);
static atomic_t nr_served, nr_parked, nr_sessions;
static int admit_error, session_error;

static int serve(void *priv, struct rtrs_srv_op *op, void *data, size_t data_len,
		 const void *usr, size_t usr_len)
{
	struct user_msg msg;
	u8 *bytes = data;
	u32 seed;

	WARN_ON(!priv || !PAGE_ALIGNED(data) || !virt_addr_valid(data));
	atomic_inc(&nr_served);
	if (usr_len < sizeof(msg))
		return -EBADMSG;
	memcpy(&msg, usr, sizeof(msg));
	seed = le32_to_cpu(msg.seed);

	for (u32 i = 0; le32_to_cpu(msg.flags) & USER_VERIFY && i < data_len; i++) {
		if (op->dir == READ)
			bytes[i] = user_pattern(seed, i);
		else if (bytes[i] != user_pattern(seed, i))
			return -EILSEQ;
	}

	if (le32_to_cpu(msg.flags) & USER_PARK) {
		struct parked *request = kmalloc(sizeof(*request), GFP_KERNEL);

		if (!request)
			return -ENOMEM;
		request->op = op;
		llist_add(&request->entry, &parked);
		atomic_inc(&nr_parked);
		return 0;
	}
	rtrs_srv_resp_rdma(op, le32_to_cpu(msg.status));
	return 0;
}

static int link_event(struct rtrs_srv_sess *srv, enum rtrs_srv_link_ev ev, void *priv)
{
	char name[NAME_MAX];
	int err;

	if (ev == RTRS_SRV_LINK_EV_DISCONNECTED) {
		WARN_ON(priv != srv);
		WARN_ON(rtrs_srv_get_path_name(srv, name, sizeof(name)) != -ENOTCONN);
		atomic_dec(&nr_sessions);
		return 0;
	}

	WARN_ON(priv || rtrs_srv_get_queue_depth(srv) < 1);
	err = session_error ?: rtrs_srv_get_path_name(srv, name, sizeof(name));
	if (err)
		return err;
	rtrs_srv_set_sess_priv(srv, srv);
	atomic_inc(&nr_sessions);
	return 0;
}

static int admit(const struct sockaddr *client)
{
	return admit_error;
}

/* listen port=N */
int user_listen(char **argv)
{
	struct rtrs_srv_ops ops = { .rdma_ev = serve, .link_ev = link_event, .admit = admit };

	for (int i = 0; i < ARRAY_SIZE(servers); i++) {
		struct rtrs_srv_ctx *ctx;

		if (servers[i])
			continue;
		ctx = rtrs_srv_open(&ops, user_number(argv, "port", 0));
		if (IS_ERR(ctx))
			return PTR_ERR(ctx);
		servers[i] = ctx;
		return 0;
	}
	return -ENOSPC;
}

/* release: answers the parked requests, with interrupts off as a disk's driver would. */
int user_release(char **argv)
{
	struct parked *request, *next;

	llist_for_each_entry_safe(request, next, llist_del_all(&parked), entry) {
		atomic_dec(&nr_parked);
		/* With PREEMPT_RT its interrupt handler is a thread. */
		if (!IS_ENABLED(CONFIG_PREEMPT_RT))
			local_irq_disable();
		rtrs_srv_resp_rdma(request->op, 0);
		local_irq_enable();
		kfree(request);
	}
	return 0;
}

/* refuse [admit=ERRNO] [session=ERRNO] */
int user_refuse(char **argv)
{
	admit_error = -user_number(argv, "admit", 0);
	session_error = -user_number(argv, "session", 0);
	return 0;
}

void user_server_show(struct seq_file *file)
{
	seq_printf(file, "served %d\nparked %d\nsessions %d\n", atomic_read(&nr_served),
		   atomic_read(&nr_parked), atomic_read(&nr_sessions));
}

void user_server_exit(void)
{
	user_release(NULL);
	for (int i = 0; i < ARRAY_SIZE(servers); i++)
		if (servers[i])
			rtrs_srv_close(servers[i]);
	WARN_ON(atomic_read(&nr_sessions));
}
