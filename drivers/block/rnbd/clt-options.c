// SPDX-License-Identifier: GPL-2.0-only
/* Parses the NAME=VALUE options of map_device and of /dev/discover-rnbd. */

#include "clt-options.h"

#include <kunit/visibility.h>
#include <linux/cleanup.h>
#include <linux/cpumask.h>
#include <linux/ctype.h>
#include <linux/slab.h>

#include "secret.h"

#define RNBD_PATH_SYNTAX	"[SOURCE@]DESTINATION, each ip:ADDRESS or gid:GID"

struct rnbd_parser {
	struct rnbd_map_options *opts;
	/* Only this many entries at the start of rnbd_options[] are accepted. */
	unsigned int nr_options;
	unsigned long seen;
	/* The path= values. They are converted last, because they depend on dest_port=. */
	const char *paths[RNBD_MAX_PATHS];
};

struct rnbd_option {
	const char *name;
	int (*parse)(struct rnbd_parser *parser, const char *value);
	const char *expected;
	bool required;
	bool repeats;
	/* Do not log an invalid value: the user may have typed the secret itself. */
	bool hidden;
};

static int rnbd_copy_name(char name[RNBD_NAME_SIZE], const char *value)
{
	for (const char *c = value; *c; c++)
		if (isascii(*c) && iscntrl(*c))
			return -EINVAL;
	return strscpy(name, value, RNBD_NAME_SIZE) > 0 ? 0 : -EINVAL;
}

static int rnbd_parse_session(struct rnbd_parser *parser, const char *value)
{
	if (strpbrk(value, "/."))
		return -EINVAL;
	return rnbd_copy_name(parser->opts->session, value);
}

static int rnbd_parse_device_path(struct rnbd_parser *parser, const char *value)
{
	return rnbd_copy_name(parser->opts->device_path, value);
}

static int rnbd_parse_path(struct rnbd_parser *parser, const char *value)
{
	if (parser->opts->nr_paths == RNBD_MAX_PATHS)
		return -EINVAL;
	parser->paths[parser->opts->nr_paths++] = value;
	return 0;
}

static int rnbd_parse_port(struct rnbd_parser *parser, const char *value)
{
	return kstrtou16(value, 0, &parser->opts->port);
}

static int rnbd_parse_access(struct rnbd_parser *parser, const char *value)
{
	int access = rnbd_parse_access_name(value);

	if (access < 0)
		return access;
	parser->opts->access = access;
	return 0;
}

static int rnbd_parse_alias(struct rnbd_parser *parser, const char *value)
{
	return rnbd_is_plain_name(value) ? rnbd_copy_name(parser->opts->alias, value) : -EINVAL;
}

static int rnbd_parse_key(struct rnbd_parser *parser, const char *value)
{
	return rnbd_is_key_name(value) ? rnbd_copy_name(parser->opts->key, value) : -EINVAL;
}

static int rnbd_parse_poll_queues(struct rnbd_parser *parser, const char *value)
{
	int cpus = num_possible_cpus();
	int count;

	if (kstrtoint(value, 0, &count) || count < -1 || count > cpus)
		return -EINVAL;
	parser->opts->nr_poll_queues = count < 0 ? cpus : count;
	return 0;
}

/**
 * rnbd_clt_parse_hold_time() - parse the hold_time option or attribute
 * @value: a decimal number
 * @seconds: receives the result
 *
 * Return: 0 or -EINVAL.
 */
int rnbd_clt_parse_hold_time(const char *value, unsigned int *seconds)
{
	if (kstrtouint(value, 10, seconds) || *seconds > RNBD_MAX_HOLD_TIME)
		return -EINVAL;
	return 0;
}

static int rnbd_parse_hold(struct rnbd_parser *parser, const char *value)
{
	return rnbd_clt_parse_hold_time(value, &parser->opts->hold_time);
}

static int rnbd_parse_write_through(struct rnbd_parser *parser, const char *value)
{
	return kstrtobool(value, &parser->opts->write_through);
}

/* The first entries of rnbd_options[] identify the server. Discovery accepts only these. */
#define RNBD_SESSION_OPTIONS	3

static const struct rnbd_option rnbd_options[] = {
	{ "sessname", rnbd_parse_session,
	  "1 to 254 printable bytes without / or .", .required = true },
	{ "path", rnbd_parse_path,
	  "at most " __stringify(RNBD_MAX_PATHS) " paths", .repeats = true },
	{ "dest_port", rnbd_parse_port, "0 to 65535" },
	{ "device_path", rnbd_parse_device_path,
	  "1 to 254 printable bytes", .required = true },
	{ "access_mode", rnbd_parse_access, "ro, rw or migration" },
	{ "nr_poll_queues", rnbd_parse_poll_queues,
	  "-1, or 0 to the number of CPUs" },
	{ "hold_time", rnbd_parse_hold, RNBD_HOLD_TIME_SYNTAX },
	{ "write_through", rnbd_parse_write_through, "0 or 1" },
	{ "alias", rnbd_parse_alias, RNBD_PLAIN_NAME_SYNTAX },
	{ "key", rnbd_parse_key, RNBD_KEY_SYNTAX, .hidden = true },
};

static int rnbd_parse_option(struct rnbd_parser *parser, char *word)
{
	const char *name = strsep(&word, "=");
	const char *value = word ?: "";

	for (unsigned int i = 0; i < parser->nr_options; i++) {
		const struct rnbd_option *option = &rnbd_options[i];

		if (strcmp(name, option->name))
			continue;
		if (__test_and_set_bit(i, &parser->seen) && !option->repeats) {
			pr_err("%s: given more than once\n", name);
			return -EINVAL;
		}
		if (!option->parse(parser, value))
			return 0;
		if (!option->hidden)
			return rnbd_refuse_value(name, value, strlen(value),
						 option->expected);
		pr_err("%s: expected %s\n", name, option->expected);
		return -EINVAL;
	}
	return rnbd_refuse_value("map_device", name, strlen(name),
				 "the name of an option");
}

static int rnbd_check_required(const struct rnbd_parser *parser)
{
	for (unsigned int i = 0; i < parser->nr_options; i++) {
		if (rnbd_options[i].required && !test_bit(i, &parser->seen)) {
			pr_err("%s: missing\n", rnbd_options[i].name);
			return -EINVAL;
		}
	}
	return 0;
}

static int rnbd_convert_paths(const struct rnbd_parser *parser)
{
	struct rnbd_map_options *opts = parser->opts;

	for (unsigned int i = 0; i < opts->nr_paths; i++) {
		const char *text = parser->paths[i];
		struct rtrs_addr *addr = &opts->paths[i];
		int err;

		addr->src = &opts->storage[i].src;
		addr->dst = &opts->storage[i].dst;
		err = rtrs_addr_to_sockaddr(text, strlen(text), opts->port, addr);
		if (err == -ENOMEM)
			return err;
		if (err)
			return rnbd_refuse_value("path", text, strlen(text),
						 RNBD_PATH_SYNTAX);
	}
	return 0;
}

/* Logs the first invalid option and returns -EINVAL for it. */
static int rnbd_parse_options(const char *text, size_t len, unsigned int nr_options,
			      struct rnbd_map_options *opts)
{
	char *copy __free(kfree) = kmemdup_nul(text, len, GFP_KERNEL);
	struct rnbd_parser parser = { .opts = opts, .nr_options = nr_options };
	char *rest = copy, *word;
	int err;

	if (!copy)
		return -ENOMEM;
	if (rnbd_has_embedded_nul(copy, len))
		return rnbd_refuse_value("map_device", text, len,
					 "text without NUL bytes");

	memset(opts, 0, sizeof(*opts));
	opts->access = RNBD_ACCESS_RW;
	opts->port = RNBD_DEFAULT_PORT;
	while ((word = strsep(&rest, " \t\r\n"))) {
		err = *word ? rnbd_parse_option(&parser, word) : 0;
		if (err)
			return err;
	}
	err = rnbd_check_required(&parser);
	if (err)
		return err;
	return rnbd_convert_paths(&parser);
}

/**
 * rnbd_clt_parse_options() - parse the text that was written to map_device
 * @text: NAME=VALUE options, separated by white space
 * @len: the length of @text
 * @opts: receives the options, with defaults for those that were not given
 *
 * Return: 0, -ENOMEM, or -EINVAL after logging the invalid option.
 */
int rnbd_clt_parse_options(const char *text, size_t len,
			   struct rnbd_map_options *opts)
{
	return rnbd_parse_options(text, len, ARRAY_SIZE(rnbd_options), opts);
}
EXPORT_SYMBOL_IF_KUNIT(rnbd_clt_parse_options);

/**
 * rnbd_clt_parse_session_options() - parse the text that was written to
 *	/dev/discover-rnbd
 * @text: sessname=, path= and dest_port= options, separated by white space
 * @len: the length of @text
 * @opts: receives the options
 *
 * Return: 0, -ENOMEM, or -EINVAL after logging the invalid option.
 */
int rnbd_clt_parse_session_options(const char *text, size_t len,
				   struct rnbd_map_options *opts)
{
	return rnbd_parse_options(text, len, RNBD_SESSION_OPTIONS, opts);
}
