//! A pseudo-terminal, which stands in for a serial device or a screen.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::PathBuf;

/// A device behind a link, as udev makes them. Dropping it unplugs it.
pub struct Terminal {
    link: PathBuf,
    device: File,
    /// While this is open, what is sent waits for a reader.
    port: File,
}

impl Terminal {
    /// Makes one in raw mode, and then `link` to it.
    pub fn plug(link: PathBuf) -> Self {
        let device = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx");
        let device = device.expect("a pseudo-terminal");
        // SAFETY: `device` is open, and the descriptor that the system gives for its other end is new.
        let port = unsafe {
            assert_eq!(libc::unlockpt(device.as_raw_fd()), 0);
            let port =
                libc::ioctl(device.as_raw_fd(), libc::TIOCGPTPEER, libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC);
            assert!(port >= 0);
            File::from_raw_fd(port)
        };
        let terminal = Self { link, device, port };
        let mut settings = terminal.settings();
        // SAFETY: `settings` is a whole `termios`, and `port` is open.
        unsafe {
            libc::cfmakeraw(&raw mut settings);
            assert_eq!(libc::tcsetattr(terminal.port.as_raw_fd(), libc::TCSANOW, &raw const settings), 0);
        }
        let name = std::fs::read_link(format!("/proc/self/fd/{}", terminal.port.as_raw_fd())).expect("it is open");
        symlink(name, &terminal.link).expect("the link can be made");
        terminal
    }

    /// Sends bytes to whoever reads the port.
    pub fn send(&self, bytes: impl AsRef<[u8]>) {
        (&self.device).write_all(bytes.as_ref()).expect("it is plugged in");
    }

    /// What was written to the port, until it has been quiet for a tenth of a second.
    pub fn receive(&self) -> Vec<u8> {
        let (mut received, mut block) = (Vec::new(), [0; 4096]);
        let mut waiting = libc::pollfd { fd: self.device.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: the call gets one whole `pollfd`, of an open file.
        while unsafe { libc::poll(&raw mut waiting, 1, 100) } > 0 {
            let length = (&self.device).read(&mut block).expect("it is plugged in");
            received.extend_from_slice(&block[..length]);
        }
        received
    }

    /// The line's settings, as its reader has left them.
    pub fn settings(&self) -> libc::termios {
        // SAFETY: a `termios` is plain numbers, and the call writes one through a valid pointer.
        unsafe {
            let mut settings = std::mem::zeroed();
            assert_eq!(libc::tcgetattr(self.port.as_raw_fd(), &raw mut settings), 0);
            settings
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // The link goes first, since the system may give this terminal's name to anyone once it is closed.
        drop(std::fs::remove_file(&self.link));
    }
}
