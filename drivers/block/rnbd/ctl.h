/* SPDX-License-Identifier: GPL-2.0-only */
/* The directory /sys/class/NAME/ctl/devices. The client and the server each create one. */
#ifndef RNBD_CTL_H
#define RNBD_CTL_H

#include <linux/device.h>

/**
 * struct rnbd_ctl - a sysfs class with its "ctl" device
 * @class: the class; the caller sets its name
 * @dev: the "ctl" device
 * @devices: the "devices" directory of @dev
 */
struct rnbd_ctl {
	struct class class;
	struct device *dev;
	struct kobject *devices;
};

static inline int rnbd_ctl_create(struct rnbd_ctl *ctl)
{
	int err;

	err = class_register(&ctl->class);
	if (err)
		return err;
	ctl->dev = device_create(&ctl->class, NULL, 0, NULL, "ctl");
	if (IS_ERR(ctl->dev)) {
		err = PTR_ERR(ctl->dev);
		goto unregister_class;
	}
	ctl->devices = kobject_create_and_add("devices", &ctl->dev->kobj);
	if (!ctl->devices) {
		err = -ENOMEM;
		goto unregister_device;
	}
	return 0;

unregister_device:
	device_unregister(ctl->dev);
unregister_class:
	class_unregister(&ctl->class);
	return err;
}

static inline void rnbd_ctl_destroy(struct rnbd_ctl *ctl)
{
	kobject_put(ctl->devices);
	device_unregister(ctl->dev);
	class_unregister(&ctl->class);
}

#endif /* RNBD_CTL_H */
