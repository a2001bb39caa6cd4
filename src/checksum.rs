//! The one checksum: for seeds from request ids, for vocabularies and for saved state.

use crc::{CRC_32_ISO_HDLC, Crc};

pub(crate) static CRC_32: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
