// SPDX-License-Identifier: GPL-2.0-only
/* A write to /sys/kernel/debug/rtrs-test-user is a command; a read gives counters. */

#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "user.h"

static const struct {
	const char *name;
	int (*run)(char **argv);
} user_commands[] = {
	{ "open", user_open },
	{ "close", user_close },
	{ "io", user_io },
	{ "expire", user_expire },
	{ "abandon", user_abandon },
	{ "listen", user_listen },
	{ "release", user_release },
	{ "refuse", user_refuse },
};

static struct dentry *user_file;

const char *user_text(char **argv, const char *key)
{
	size_t len = strlen(key);

	for (; *argv; argv++)
		if (!strncmp(*argv, key, len) && (*argv)[len] == '=')
			return *argv + len + 1;
	return NULL;
}

long user_number(char **argv, const char *key, long fallback)
{
	const char *text = user_text(argv, key);
	long value;

	return text && !kstrtol(text, 0, &value) ? value : fallback;
}

static ssize_t user_write(struct file *file, const char __user *buf, size_t count, loff_t *pos)
{
	char *line = memdup_user_nul(buf, count);
	int err = -ENOENT;
	char **argv;

	if (IS_ERR(line))
		return PTR_ERR(line);
	argv = argv_split(GFP_KERNEL, line, NULL);
	kfree(line);
	if (!argv)
		return -ENOMEM;

	for (int i = 0; argv[0] && i < ARRAY_SIZE(user_commands); i++)
		if (!strcmp(argv[0], user_commands[i].name))
			err = user_commands[i].run(argv);
	argv_free(argv);
	return err ?: count;
}

static int user_show(struct seq_file *file, void *unused)
{
	user_client_show(file);
	user_server_show(file);
	return 0;
}

static int user_file_open(struct inode *inode, struct file *file)
{
	return single_open(file, user_show, NULL);
}

static const struct file_operations user_fops = {
	.owner = THIS_MODULE,
	.open = user_file_open,
	.read = seq_read,
	.write = user_write,
	.release = single_release,
};

static int __init user_init(void)
{
	user_file = debugfs_create_file("rtrs-test-user", 0600, NULL, NULL, &user_fops);
	return PTR_ERR_OR_ZERO(user_file);
}
module_init(user_init);

static void __exit user_exit(void)
{
	debugfs_remove(user_file);
	user_client_exit();
	user_server_exit();
}
module_exit(user_exit);

MODULE_DESCRIPTION("Test user of the RTRS API");
MODULE_LICENSE("GPL");
