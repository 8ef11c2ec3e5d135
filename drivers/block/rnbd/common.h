/* SPDX-License-Identifier: GPL-2.0-only */
/* What the client and the server share, beside the wire protocol. */
#ifndef RNBD_COMMON_H
#define RNBD_COMMON_H

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ctype.h>
#include <linux/minmax.h>
#include <linux/printk.h>
#include <linux/string.h>
#include <rxe_suite_compat.h>

#include "protocol.h"

/* Names come from users and peers, so the log gets them quoted and escaped. */
#define RNBD_TEXT_FMT		"\"%*pE\""

/* How much of a refused value the log repeats. */
#define RNBD_ECHO_MAX		64

static inline const char *rnbd_access_name(enum rnbd_access access)
{
	switch (access) {
	case RNBD_ACCESS_RO:
		return "ro";
	case RNBD_ACCESS_RW:
		return "rw";
	case RNBD_ACCESS_MIGRATION:
		return "migration";
	default:
		return "unknown";
	}
}

static inline int rnbd_parse_access_name(const char *name)
{
	for (int access = 0; access < RNBD_ACCESS_COUNT; access++)
		if (!strcmp(name, rnbd_access_name(access)))
			return access;
	return -EINVAL;
}

#define RNBD_PLAIN_NAME_SYNTAX	"1 to 254 letters, digits and + - . : _"

/* A name that needs no quoting in a list, a log or a link. */
static inline bool rnbd_is_plain_name(const char *name)
{
	size_t len = strnlen(name, RNBD_NAME_SIZE);

	for (size_t i = 0; i < len; i++)
		if (!isascii(name[i]) || !(isalnum(name[i]) || strchr("+-.:_", name[i])))
			return false;
	return len && len < RNBD_NAME_SIZE;
}

#define RNBD_OWN_RELEASE { .magic = cpu_to_le32(RNBD_RELEASE_MAGIC), .text = RXE_SUITE_VERSION }

/* Returns the peer's version, or an empty string if it has sent none that is fit to show. */
static inline const char *rnbd_release_text(const struct rnbd_wire_release *release)
{
	if (le32_to_cpu(release->magic) != RNBD_RELEASE_MAGIC ||
	    !memchr(release->text, '\0', sizeof(release->text)) ||
	    !rnbd_is_plain_name(release->text))
		return "";
	return release->text;
}

/* Programs may write a string with its NUL, but nothing after that. */
static inline bool rnbd_hides_text(const char *text, size_t len)
{
	size_t visible = strnlen(text, len);

	return memchr_inv(text + visible, '\0', len - visible);
}

/* The one word written to a sysfs file, without the white space around it. */
struct rnbd_word {
	char buf[RNBD_ECHO_MAX];
};

/* Text that cannot be a value comes back empty, which no file accepts. */
static inline const char *rnbd_word(struct rnbd_word *word, const char *text,
				    size_t len)
{
	if (rnbd_hides_text(text, len) ||
	    strscpy(word->buf, text, sizeof(word->buf)) < 0)
		return "";
	return strim(word->buf);
}

static inline int rnbd_refuse_value(const char *file, const char *text,
				    size_t len, const char *expected)
{
	pr_err("%s: expected %s, not " RNBD_TEXT_FMT "\n", file, expected,
	       (int)min_t(size_t, len, RNBD_ECHO_MAX), text);
	return -EINVAL;
}

/* Checks what was written to a file that takes only "1". */
static inline int rnbd_check_trigger(const char *file, const char *text,
				     size_t len)
{
	struct rnbd_word word;

	if (strcmp(rnbd_word(&word, text, len), "1"))
		return rnbd_refuse_value(file, text, len, "1");
	return 0;
}

#endif /* RNBD_COMMON_H */
