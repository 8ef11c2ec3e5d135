/* SPDX-License-Identifier: GPL-2.0-only */
/* Helpers for names and sysfs input, shared by the client and the server. */
#ifndef RNBD_COMMON_H
#define RNBD_COMMON_H

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/ctype.h>
#include <linux/minmax.h>
#include <linux/printk.h>
#include <linux/string.h>
#include <asm/byteorder.h>
#include <rdma/rxe_suite.h>

#include "protocol.h"

/* Names come from users and peers, so log messages quote and escape them. */
#define RNBD_TEXT_FMT		"\"%*pE\""

/* Log messages quote at most this many bytes of an invalid value. */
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

/* Returns the enum rnbd_access that @name spells, or -EINVAL. */
static inline int rnbd_parse_access_name(const char *name)
{
	for (int access = 0; access < RNBD_ACCESS_COUNT; access++)
		if (!strcmp(name, rnbd_access_name(access)))
			return access;
	return -EINVAL;
}

#define RNBD_PLAIN_NAME_SYNTAX	"1 to 254 letters, digits and + - . : _"

/* Returns true if @name can appear in a list, a log message or a symlink without quoting. */
static inline bool rnbd_is_plain_name(const char *name)
{
	size_t len;

	for (len = 0; len < RNBD_NAME_SIZE && name[len]; len++)
		if (!isascii(name[len]) || !(isalnum(name[len]) || strchr("+-.:_", name[len])))
			return false;
	return len && len < RNBD_NAME_SIZE;
}

#define RNBD_OWN_RELEASE { .magic = cpu_to_le32(RNBD_RELEASE_MAGIC), .text = RXE_SUITE_VERSION }

/* Returns the peer's module version, or "" if the peer sent none or an invalid one. */
static inline const char *rnbd_release_text(const struct rnbd_wire_release *release)
{
	if (le32_to_cpu(release->magic) != RNBD_RELEASE_MAGIC ||
	    !memchr(release->text, '\0', sizeof(release->text)) ||
	    !rnbd_is_plain_name(release->text))
		return "";
	return release->text;
}

/*
 * Returns true if @text has data after a NUL byte. Trailing NULs are allowed, because
 * programs often write a string with its terminator.
 */
static inline bool rnbd_has_embedded_nul(const char *text, size_t len)
{
	size_t visible = strnlen(text, len);

	return memchr_inv(text + visible, '\0', len - visible);
}

/* Holds the copy that rnbd_word() makes. */
struct rnbd_word {
	char buf[RNBD_ECHO_MAX];
};

/**
 * rnbd_word() - copy a value that was written to sysfs, and strip its white space
 * @word: receives the copy
 * @text: the written text
 * @len: the length of @text
 *
 * Return: the stripped value, or "" if @text is too long or has data after a NUL. No
 * attribute accepts "".
 */
static inline const char *rnbd_word(struct rnbd_word *word, const char *text,
				    size_t len)
{
	if (rnbd_has_embedded_nul(text, len) ||
	    strscpy(word->buf, text, sizeof(word->buf)) < 0)
		return "";
	return strim(word->buf);
}

/* Logs that @text is not a valid value for the attribute or option @file. Returns -EINVAL. */
static inline int rnbd_refuse_value(const char *file, const char *text,
				    size_t len, const char *expected)
{
	pr_err("%s: expected %s, not " RNBD_TEXT_FMT "\n", file, expected,
	       (int)min_t(size_t, len, RNBD_ECHO_MAX), text);
	return -EINVAL;
}

/* Validates a write to an attribute that accepts only "1". Returns 0 or -EINVAL. */
static inline int rnbd_check_trigger(const char *file, const char *text,
				     size_t len)
{
	struct rnbd_word word;

	if (strcmp(rnbd_word(&word, text, len), "1"))
		return rnbd_refuse_value(file, text, len, "1");
	return 0;
}

#endif /* RNBD_COMMON_H */
