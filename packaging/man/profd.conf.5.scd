profd.conf(5)

# NAME

profd.conf - settings of the profd profiler

# SYNOPSIS

_/etc/profd/profd.conf_++
_/etc/profd/profd.conf.d/\*.conf_

# DESCRIPTION

*profd*(8) needs neither file. It reads the main one, then the drop-ins in byte
order of their names, then its *--set* options; a later value wins.

Each line is _KEY_=_VALUE_. Keys, words and units may be in any letter case,
except that in a time *M* is months and *m* minutes. Sizes are powers of 1024.
Values may be quoted. A comment begins with *#* or *;* at the start of a line or
after a blank.

A list is split at blanks and commas, and each assignment adds to it. An empty
value empties a list, and gives any other key its default.

A bad value is an error and an unknown key a warning. *profd --check-config*
shows both, and *systemctl reload profd* applies a change. Nothing that is
already stored is redacted or excluded afterwards.

# KEYS

Each is shown with its default.

*Frequency=*19
	Always-on samples a second on each CPU, up to 10000. With 0, processes and
	sessions are still recorded.

*Unwind=*auto
	*auto* copies and unwinds stacks, unless the kernel could hang on that.
	*frame-pointer* never copies them, and so cuts the stacks of code that was
	built without frame pointers.

*Arguments=*redacted
	How command lines are stored: *full*, *none*, or *redacted*, which hides what
	looks like a password, token or key. That is a best effort; use *none* where
	a miss would matter.

*ExcludeCgroup=*
	A list of cgroups that are never recorded, each with its subtree.

*MaxSize=*1G
	The limit for the whole state directory, at least 1M. Sessions may take half.

*MaxAge=*30d
	How long history and ended sessions are kept, or *infinity*.

*KeepFree=*5%
	Space to leave free on the file system, as a share or a size.

*Labels=*
	A list of _key_=_value_ that describe this host, for *profctl --label*. A key
	has letters, digits and any of "\_.-/". A change applies to what is recorded
	from then on.

*PushURL=*
	A list of URLs to which *profctl push* sends, as profd-push.timer does every
	five minutes. One with a login in it is refused.

*PushCredentials=*
	The absolute path of a file with the secret for them.

*PushArguments=*no
	Whether command lines leave the host.

# EXAMPLE

```
# /etc/profd/profd.conf.d/50-site.conf
MaxSize=4G
MaxAge=2 weeks
ExcludeCgroup=/system.slice/vault.service
Labels=env=prod team="big data"
```

# SEE ALSO

*profd*(8), *profctl*(1)
