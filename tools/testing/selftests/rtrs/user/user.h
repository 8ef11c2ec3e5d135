/* SPDX-License-Identifier: GPL-2.0-only */
/* A user of both sides of the RTRS API, driven through debugfs. */
#ifndef RTRS_TEST_USER_H
#define RTRS_TEST_USER_H

#include <linux/seq_file.h>

#include "rtrs.h"

#define USER_VERIFY	BIT(0)	/* the data is user_pattern() */
#define USER_PARK	BIT(1)	/* answer only on the "release" command */

struct user_msg {
	__le32 seed;
	__le32 flags;
	__le32 status;
};

static inline u8 user_pattern(u32 seed, u32 offset)
{
	return seed + offset + offset / 251;
}

/* The value of "key=value" among a command's words */
const char *user_text(char **argv, const char *key);
long user_number(char **argv, const char *key, long fallback);

int user_open(char **argv);
int user_close(char **argv);
int user_io(char **argv);
int user_expire(char **argv);
int user_abandon(char **argv);
void user_client_show(struct seq_file *file);
void user_client_exit(void);

int user_listen(char **argv);
int user_release(char **argv);
int user_refuse(char **argv);
void user_server_show(struct seq_file *file);
void user_server_exit(void);

#endif /* RTRS_TEST_USER_H */
